"""Follows docs/teach.md on drawn two-channel TIFFs, down to the numbers in its table."""

import csv
import math
import shlex
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from test_docs import BLOCK, ROOT

import training

NUCLEI = {"a1": 16, "b2": 12, "c3": 14}
RADIUS, PIXEL, MARKER = 14, 0.5, 900  # pixels, micrometres, raw value


def write_well(path, count, rng):
    y, x = np.mgrid[:224, :224] + 0.5
    nuclei = np.zeros((224, 224), np.float32)
    for place in rng.permutation(16)[:count]:
        middle = 28 + 56 * np.array(divmod(place, 4)) + rng.uniform(-6, 6, 2)
        nuclei += np.hypot(x - middle[0], y - middle[1]) < RADIUS
    channels = np.stack([np.full_like(nuclei, MARKER), 200 + 3000 * cv2.GaussianBlur(nuclei, (0, 0), 0.7)])
    pixels = (channels + rng.normal(0, 15, channels.shape)).astype(np.uint16)
    tifffile.imwrite(path, pixels, imagej=True, resolution=(1 / PIXEL,) * 2, metadata={"axes": "CYX", "unit": "um"})


def test_from_two_channel_tiffs_to_a_table_in_micrometres(cli, monkeypatch):
    real, rng = training.teach, np.random.default_rng(0)
    monkeypatch.setattr(training, "teach", lambda *given, **options: real(*given, **options | {"steps": 4}))
    for folder in ("plate", "labelled/images", "labelled/masks/nucleus"):
        Path(folder).mkdir(parents=True)
    for name, count in NUCLEI.items():
        write_well(f"plate/{name}.tif", count, rng)
    for name in ("a1", "b2"):
        shutil.copy(f"plate/{name}.tif", "labelled/images")

    for language, code in BLOCK.findall((ROOT / "docs/teach.md").read_text()):
        if language == "python":
            exec(code, {})
        else:
            cli(*shlex.split(code))
        for draft in Path("draft").glob("*.labels.tif"):  # what the reader does by hand
            shutil.copy(draft, Path("labelled/masks/nucleus", draft.name.removesuffix(".labels.tif")))

    rows = list(csv.DictReader(Path("results/objects.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert {name: sum(row["image"] == f"{name}.tif" for row in rows) for name in NUCLEI} == NUCLEI
    assert {(row["group"], row["unit"]) for row in rows} == {("nucleus", "um")}
    for column, value in (("area", math.pi * (RADIUS * PIXEL) ** 2), ("mean_0", MARKER)):
        assert [float(row[column]) for row in rows] == pytest.approx([value] * len(rows), rel=0.03)
