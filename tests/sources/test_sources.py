import functools
import http.server
import io
import json
import shutil
import threading
import zipfile

import numpy as np
import pytest
from pictures import OPEN, coco_folder
from PIL import Image
from pycocotools import mask as coco_mask

from synthgen import Dataset, Generator, InputError, load_recipe
from synthgen.sources.catalog import open_catalog
from synthgen.sources.settings import Cutouts

QUIET = ["size=128", "background.kinds=flat", "objects.color_jitter=0"]
SMALL = "--n", 2, "--size", 64


def generator(*overrides, split="train", **folders):
    return Generator(load_recipe("coco-repeat", overrides=[*QUIET, *overrides]), split, **folders)


def sources(generator, count=30):
    return {source for index in range(count) for source in generator[index].objects["source"]}


def is_green(sample):
    red, green, blue = np.median(sample.image[sample.labels > 0], axis=0)
    return green > 100 and red < 40 and blue < 40


def test_a_cutout_brings_no_fringe_of_its_old_background(tmp_path):
    sample = generator(coco=coco_folder(tmp_path))[0]
    ground, leaf = np.median(sample.image[sample.labels == 0], axis=0), np.array([0, 160, 0])
    along = (sample.image - ground) @ (leaf - ground) / ((leaf - ground) ** 2).sum()
    assert np.abs(sample.image - (ground + along.clip(0, 1)[..., None] * (leaf - ground))).max() < 10
    assert set(sample.objects["shape"]) == {"leaf"}


def test_splits_share_no_cutout_and_the_licence_filter_holds(tmp_path):
    coco = coco_folder(tmp_path, 20)
    train, val, test = (sources(generator(split=split, coco=coco)) for split in ("train", "val", "test"))
    assert train and val and test and len(train | val | test) == len(train) + len(val) + len(test)
    commercial = generator("cutouts.licenses=commercial", coco=coco)
    assert {terms for index in range(20) for terms in commercial[index].objects["license"]} == {OPEN}


def test_unusable_annotations_are_skipped_with_a_count(cli, tmp_path):
    def spoil(content):
        first = content["annotations"][0]
        outlines = [[], [[1, 1, 50, 50]], [[5, 5, 5, 5, 5, 5]], [[5, 5, 9, 5, 9, 9]], [[0, 0, 60, 0, 60, 60, 0, 60]]]
        content["annotations"] += [first | {"segmentation": outline} for outline in outlines]
        content["annotations"] += [first | {"iscrowd": 1}, first | {"image_id": 99}]
        content["images"].append({"id": 99, "file_name": "gone.jpg", "width": 9, "height": 9})

    said = cli("synthgen", "coco-repeat", *SMALL, "--coco", coco_folder(tmp_path / "coco", 2, spoil)).err
    for part in ("2 cut-outs", "3 no usable outline", "1 tiny", "1 truncated", "1 crowd", "1 image absent"):
        assert part in said


def _as_rle(content):
    polygons = content["annotations"][0]["segmentation"]
    rle = coco_mask.merge(coco_mask.frPyObjects(polygons, 90, 120))
    content["annotations"][0]["segmentation"] = rle | {"counts": rle["counts"].decode()}


def _in_two_parts(content):
    content["annotations"][0]["segmentation"] = [[31, 22, 48, 22, 48, 68, 31, 68], [53, 22, 69, 22, 69, 68, 53, 68]]


def _with_string_ids(content):
    content["images"][0]["id"] = content["annotations"][0]["image_id"] = "first"
    content["annotations"][0]["id"] = "a"
    del content["licenses"]


@pytest.mark.parametrize("edit", [_as_rle, _in_two_parts, _with_string_ids])
def test_annotation_variants(tmp_path, edit):
    assert is_green(generator(coco=coco_folder(tmp_path, 1, edit))[0])


@pytest.mark.parametrize("variant", ["cmyk", "rotated", "grey", "roboflow"])
def test_file_variants(tmp_path, variant):
    coco = coco_folder(tmp_path, 1)
    path = coco / "val2017" / "0.jpg"
    picture, exif = Image.open(io.BytesIO(path.read_bytes())), Image.Exif()
    if variant == "rotated":
        exif[274] = 6
        picture.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif, quality=98)
    elif variant == "roboflow":
        labels = (coco / "annotations" / "instances_val2017.json").read_bytes()
        (coco / "val2017" / "_annotations.coco.json").write_bytes(b"\xef\xbb\xbf" + labels)
        shutil.rmtree(coco / "annotations")
    else:
        picture.convert("CMYK" if variant == "cmyk" else "L").save(path, quality=98)
    sample = generator(coco=coco)[0]
    assert np.ptp(np.median(sample.image[sample.labels > 0], axis=0)) < 2 if variant == "grey" else is_green(sample)


def test_own_objects_on_own_backgrounds(cli, refused, tmp_path):
    for name in ("objects", "photos"):
        (tmp_path / name).mkdir()
    cutout = np.zeros((60, 60, 4), np.uint8)
    cutout[10:50, 20:40] = 0, 160, 0, 255
    Image.fromarray(cutout).save(tmp_path / "objects" / "<b>pea.png")
    Image.new("RGB", (80, 60), (10, 20, 250)).save(tmp_path / "photos" / "sky.png")
    cli(
        "synthgen",
        "coco-repeat",
        *SMALL,
        "--objects",
        "objects",
        "--backgrounds",
        "photos",
        "--set",
        "lossless=true",
        "--out",
        "d",
    )
    for sample in Dataset(tmp_path / "d"):
        assert is_green(sample) and sample.background["source"] == "sky.png"
        assert np.median(sample.image[sample.labels == 0], axis=0).tolist() == [10, 20, 250]
    assert "<b>" not in (tmp_path / "d" / "README.md").read_text()
    assert "sky.png: has no transparency" in refused("synthgen", "coco-repeat", "--objects", "photos")


def test_listed_images_are_used_and_absent_ones_named(tmp_path):
    coco = coco_folder(tmp_path, 3)
    assert len(sources(generator('cutouts.images=["1.jpg"]', coco=coco), 10)) == 1
    with pytest.raises(InputError, match=r"cutouts\.images: lists 7\.jpg, not among"):
        generator('cutouts.images=["1.jpg", "7.jpg"]', coco=coco)


def test_results_inside_a_folder_of_photos_are_not_backgrounds(cli, tmp_path):
    (tmp_path / "photos").mkdir()
    for name in ("preview.png", "sky.png", "sky.png.overlay.jpg"):
        Image.new("RGB", (80, 60)).save(tmp_path / "photos" / name)
    cli("synthgen", "inshape", *SMALL, "--out", "photos/data")
    assert (tmp_path / "photos" / "data" / "preview.png").exists()
    catalog = open_catalog("backgrounds", tmp_path / "photos", Cutouts())
    assert [catalog[index].source for index in range(catalog.summary.photos)] == ["preview.png", "sky.png"]


def test_the_bank_is_never_passed_off_as_coco(cli, tmp_path):
    assert "built-in object bank, not COCO" in cli("synthgen", "coco-repeat", *SMALL, "--out", "d").err
    for name in ("manifest.json", "README.md"):
        assert "built-in object bank" in (tmp_path / "d" / name).read_text()


class Mirror(http.server.BaseHTTPRequestHandler):
    """Serves `files`, and drops the connection halfway through its first answer."""

    def __init__(self, files, asked, *arguments):
        self.files, self.asked = files, asked
        super().__init__(*arguments)

    def do_GET(self):
        start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        content = self.files[self.path][start:]
        self.asked.append(start)
        self.send_response(206)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content if len(self.asked) > 1 else content[: len(content) // 2])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A COCO mirror's archives by path, and the byte at which each request to it started."""
    coco, files, asked = coco_folder(tmp_path / "coco", 2), {}, []
    monkeypatch.setenv("SYNTHGEN_CACHE", str(tmp_path / "cache"))
    for url, part in (("/annotations/annotations_trainval2017.zip", "annotations"), ("/zips/val2017.zip", "val2017")):
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            archive.writestr("padding", bytes(400_000))
            for path in (coco / part).iterdir():
                archive.write(path, f"{part}/{path.name}")
        files[url] = content.getvalue()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Mirror, files, asked)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("SYNTHGEN_COCO_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield files, asked
        server.shutdown()


DOWNLOAD = "synthgen", "coco-repeat", *SMALL, "--coco", "val2017", "--out"


@pytest.mark.parametrize(
    "spoil",
    [lambda whole: b"<html>Log in</html>", lambda whole: whole[:-900], lambda whole: whole.replace(b"JFIF", b"JFIX")],
    ids=["a login page", "cut", "changed"],
)
def test_a_damaged_archive_is_named_and_fetched_again(cli, refused, mirror, spoil):
    files, _ = mirror
    whole = files["/zips/val2017.zip"]
    files["/zips/val2017.zip"] = spoil(whole)
    refused(*DOWNLOAD, "a")  # the dropped connection
    assert "val2017.zip: arrived damaged" in refused(*DOWNLOAD, "a")
    files["/zips/val2017.zip"] = whole
    assert "2 train samples" in cli(*DOWNLOAD, "a").out


def test_a_download_resumes_and_happens_once(cli, refused, mirror, tmp_path):
    _, asked = mirror
    assert "the same command resumes" in refused(*DOWNLOAD, "a")
    cli(*DOWNLOAD, "a")
    cli(*DOWNLOAD, "b")
    assert len(asked) == 3 and asked[1] > 0
    assert json.loads((tmp_path / "b" / "manifest.json").read_text())["splits"]["train"]["sources"][0]["cutouts"] == 2
