"""Users' files in and around output folders. tests/test_stopping.py covers kills."""

import pytest
from files import put, visible
from PIL import Image

from synthgen import Generator, InputError, write_dataset
from synthgen.common.folders import ResultKind, output_folder

KIND = ResultKind("thing", recognize=lambda folder: [])


def replace(path, contents, inputs=()):
    with output_folder(path, KIND, inputs) as folder:
        folder.stage_all(contents)
        folder.replace()


def test_only_unchanged_files_of_the_old_result_are_removed(tmp_path):
    replace(tmp_path, {"a": b"1", "deep/b": b"1", "c": b"1"})
    put(tmp_path, {"c": b"edited", "d": b"mine"})
    replace(tmp_path, {"a": b"2"})
    assert visible(tmp_path) == {"a": b"2", "c": b"edited", "d": b"mine"} and not (tmp_path / "deep").exists()


def test_an_input_is_never_replaced_or_removed(tmp_path):
    replace(tmp_path, {"a": b"1"})
    for contents in ({"a": b"2"}, {"b": b"2"}):
        with pytest.raises(InputError, match="a: is an input"):
            replace(tmp_path, contents, inputs=[tmp_path / "a"])
    assert visible(tmp_path) == {"a": b"1"}


def test_nothing_is_written_through_a_link_to_another_folder(tmp_path):
    put(tmp_path, {"elsewhere/b": b"mine", "out/a": b"mine"})
    (tmp_path / "out" / "deep").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="deep: is in the way"):
        replace(tmp_path / "out", {"deep/c": b"1"})
    assert visible(tmp_path / "elsewhere") == {"b": b"mine"}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(("synthgen inshape --n 1 --size 32", name) for name in ("README.md", "manifest.json", "train-000000.tar")),
        *(("synthgen inshape --n 1 --size 32", name) for name in ("preview.png", "recipe.toml", "croissant.json")),
        ("synthgen export {shards} --format yolo", "data.yaml"),
        ("synthgen export {shards} --format coco", "annotations/instances_train.json"),
        ("repeats fit a.png", "photo.png"),
        ("repeats fit a.png", "scene.json"),
        ("repeats count a.png", "counts.csv"),
        ("repeats count a.png", "a.png.mask.png"),
        ("repeats eval --dataset inshape --limit 1", "metrics.json"),
        ("repeats train detector --data {shards}", "detector.safetensors"),
        ("repeats", "report.html"),
    ],
)
def test_a_name_of_ours_that_a_users_file_has_taken_is_refused(refused, shards, tmp_path, command, name):
    Image.new("RGB", (40, 40)).save(tmp_path / "a.png")
    put(tmp_path / "out", {name: b"mine"})
    assert f"{name}: is in the way" in refused(*command.format(shards=shards).split(), "--out", "out", "--overwrite")
    assert visible(tmp_path / "out") == {name: b"mine"}


def test_messages_name_the_file_that_the_user_asked_for(refused, shards, tmp_path):
    (tmp_path / "sheet.png").mkdir()
    line = refused("synthgen", "preview", shards, "--out", "sheet.png", "--overwrite")
    assert line.startswith("error: sheet.png: ") and "partial" not in line


def test_python_callers_read_keywords_and_not_flags(tmp_path):
    put(tmp_path, {"mine": b""})
    with pytest.raises(InputError, match=r"choose another folder, or pass overwrite=True$"):
        write_dataset(Generator(), tmp_path, 1)
