"""What version 0.1.0 stored still opens, and its folders can be gone on with or overwritten.

released/folders-0.1.0.zip holds what that version's commands wrote from discs.png, six red discs, and from two InShape
samples of 64 px. The dataset's contact sheet is left out for its size. The weights are those that it shipped.
"""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from files import put, visible
from PIL import Image

import training
from synthgen import Dataset, Generator
from synthgen.shards.manifest import RENDERER
from training.networks.decoder import load_decoder

RELEASED = Path(__file__).parent / "released"
THEIRS = {"notes.txt": b"mine", "backup-202401.tar": b"mine", "prototypes/2024-sketch.png": b"mine"}


@pytest.fixture(autouse=True)
def folders(tmp_path):
    shutil.unpack_archive(RELEASED / "folders-0.1.0.zip", tmp_path)


def test_a_dataset_opens_and_its_recipe_draws_the_same_labels(cli, tmp_path):
    assert "2 samples, all sound" in cli("synthgen", "verify", "dataset").out
    dataset = Dataset(tmp_path / "dataset")
    assert [sample.image.shape for sample in dataset] == [(64, 64, 3)] * 2
    if dataset.manifest.renderer == RENDERER:
        drawn = Generator(dataset.manifest.recipe)[1]
        assert dataset[1].objects == drawn.objects and (dataset[1].labels == drawn.labels).all()


def test_a_dataset_is_extended_and_its_card_keeps_what_the_user_wrote(cli, tmp_path):
    card = tmp_path / "dataset" / "README.md"
    card.write_text(card.read_text() + "\nAsk the lab before sharing.\n")
    cli("synthgen", "inshape", "--recipe", "dataset/recipe.toml", "--n", 3, "--workers", 1, "--out", "dataset")
    assert len(Dataset(tmp_path / "dataset")) == 3
    assert "| train | 3 |" in card.read_text() and "| train | 2 |" not in card.read_text()
    assert card.read_text().endswith("Ask the lab before sharing.\n")


def test_a_fit_opens_to_its_own_reconstruction(tmp_path):
    scene = training.load_scene(tmp_path / "fit")
    stored = np.asarray(Image.open(tmp_path / "fit" / "reconstruction.png"))
    assert scene.counts == {"group 1": 6} and np.abs(scene.render().astype(int) - stored).max() <= 1


def test_a_fit_can_be_edited_with_its_photos_own_pixels(tmp_path):
    scene = training.load_scene(tmp_path / "fit")
    x, y = scene.centers[0].astype(int)
    edited = scene.move(2, 0, [int(scene.ids[0])]).remove(scene.ids[1:].tolist()).edited_photo()
    assert (edited[y - 3 : y + 3, x - 1 : x + 5] == scene.photo[y - 3 : y + 3, x - 3 : x + 3]).all()
    x, y = scene.centers[1].astype(int)
    assert np.abs(edited[y, x].astype(int) - scene.background).max() < 12


def test_the_weights_load_and_find_the_same_objects(tmp_path):
    found = training.count(tmp_path / "discs.png", weights=RELEASED / "detector-0.1.0.safetensors")
    rows = csv.DictReader((tmp_path / "counts" / "objects.csv").read_text().splitlines())
    stored = np.array([[float(row[key]) for key in ("x0", "y0", "x1", "y1")] for row in rows])
    assert found.total == 6 and np.abs(found.boxes[:, None] - stored).max(2).min(0).max() <= 3
    assert load_decoder(RELEASED / "decoder-0.1.0.safetensors").config.queries == 60


@pytest.mark.parametrize(
    ("out", "command"),
    [
        ("dataset", "synthgen inshape --n 1 --size 32 --split val"),
        ("coco", "synthgen export dataset --format yolo"),
        ("yolo", "synthgen export dataset --format coco"),
        ("fit", "repeats fit blank.png"),
        ("counts", "repeats count blank.png"),
        ("evaluation", "repeats eval --dataset inshape --limit 1"),
    ],
)
def test_overwriting_leaves_the_new_result_and_the_users_files(cli, refused, tmp_path, out, command):
    Image.new("RGB", (40, 40), "grey").save(tmp_path / "blank.png")
    cli(*command.split(), "--out", "fresh")
    put(tmp_path / out, THEIRS)
    assert "--overwrite" in refused(*command.split(), "--out", out)
    cli(*command.split(), "--out", out, "--overwrite")
    files, fresh = visible(tmp_path / out), visible(tmp_path / "fresh")
    if out == "evaluation":  # its figures hold a time
        assert json.loads(files.pop("metrics.json"))["images"] == json.loads(fresh.pop("metrics.json"))["images"]
    assert files == fresh | THEIRS
