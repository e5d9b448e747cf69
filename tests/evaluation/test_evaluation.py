import json
import math

import numpy as np
import pytest
from PIL import Image

from training.evaluation import likeness, metrics


def test_count_errors():
    expected = {"mae": 2.5, "rmse": math.sqrt(6.5), "nmae": 5 / 30, "relative_error": (0.2 + 0.15) / 2}
    assert metrics.count_errors([12, 17], [10, 20]) == pytest.approx(expected)


def test_boxes_take_one_point_each_and_a_huge_box_none():
    boxes, points = np.array([[0, 0, 10, 10], [0, 0, 4, 4], [0, 0, 99, 99]]), np.array([[2, 2], [8, 8], [50, 50]])
    assert np.array_equal(metrics.match_points(boxes, points), [[0, 1, 2], [1, 0, 2]])
    assert np.array_equal(metrics.match_points(boxes, points, largest_area=900), [[0, 1], [1, 0]])
    assert np.array_equal(metrics.match_points(boxes, points[:1]), [[0], [1]])
    assert metrics.f1(2, 3, 5) == 0.5


def test_mask_iou():
    true, predicted = np.array([[1, 1, 2, 2, 0]]), np.array([[1, 1, 1, 0, 0]])
    assert metrics.mask_iou(true, predicted, 2, 1).tolist() == [[2 / 3], [1 / 4]]


@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_average_precision_of_a_hit_a_false_alarm_and_a_hit(kind):
    boxes = np.array([[0, 0, 1, 1], [1, 0, 2, 1], [2, 0, 3, 1]])
    precision = metrics.AveragePrecision()
    precision.add(np.array([[1, 0, 2]]), boxes[[0, 2]], np.array([[1, 2, 3]]), boxes, np.array([0.9, 0.8, 0.7]))
    assert precision.at_half_iou(kind) == pytest.approx((51 + 50 * 2 / 3) / 101)


def test_likeness_of_flat_pictures():
    dark, light = (np.full((16, 16, 3), grey, np.uint8) for grey in (100, 151))
    assert likeness.psnr(dark, light) == pytest.approx(20 * math.log10(5))
    assert likeness.ssim(dark, light) == pytest.approx((2 * 100 * 151 + 2.55**2) / (100**2 + 151**2 + 2.55**2))


def test_lpips_ranks_distortions(table):
    noise = np.random.default_rng(0).normal(size=(64, 64, 3))
    photo = table.image[:64, :64]
    same, mild, heavy = (
        likeness.lpips(photo, (photo + gain * noise).clip(0, 255).astype(np.uint8)) for gain in (0, 4, 40)
    )
    assert same == 0 < mild < heavy < 1


def centres(boxes):
    return np.reshape(boxes, (-1, 2, 2)).mean(1)


@pytest.fixture
def fsc(table, tmp_path):
    """Two images in FSC-147's layout. The first is labelled with one point too few."""
    root = tmp_path / "fsc"
    (root / "images_384_VarV2").mkdir(parents=True)
    labels = {}
    for name, boxes in (("1.jpg", table.discs[:-1]), ("2.jpg", table.squares)):
        Image.fromarray(table.image).save(root / "images_384_VarV2" / name, quality=95)
        corners = [[[x0, y0], [x0, y1], [x1, y1], [x1, y0]] for x0, y0, x1, y1 in boxes[:3]]
        labels[name] = {"points": centres(boxes).tolist(), "box_examples_coordinates": corners}
    (root / "annotation_FSC147_384.json").write_text(json.dumps(labels))
    (root / "Train_Test_Val_FSC_147.json").write_text(json.dumps({"test": list(labels)}))
    (root / "ImageClasses_FSC147.txt").write_text("1.jpg\tred discs\n2.jpg\tsquares\n")
    return root


def test_eval_on_the_fsc147_layout(cli, refused, fsc, tmp_path):
    figures = json.loads(cli("repeats", "eval", "--dataset", "fsc147", "--root", fsc, "--out", "e").out)
    assert [figures[key] for key in ("images", "mae", "nmae", "f1")] == pytest.approx(
        [2, 0.5, 1 / 19, 38 / 39], abs=1e-4
    )
    assert [row["predicted"] for row in json.loads((tmp_path / "e" / "metrics.json").read_text())["rows"]] == [12, 8]
    (tmp_path / "list.txt").write_text("3.jpg\r\n")
    assert "lists '3.jpg'" in refused("repeats", "eval", "--dataset", "fsc147", "--root", fsc, "--list", "list.txt")
    assert "annotation_FSC147_384.json" in refused("repeats", "eval", "--dataset", "fsc147", "--root", "e")


@pytest.mark.parametrize("names", [("001cell.png", "001dots.png"), ("images/a.png", "dots/a_gt.png")])
def test_eval_on_dot_maps(cli, table, tmp_path, names):
    dots = np.zeros_like(table.image)
    dots[*centres(table.discs).astype(int).T[::-1], 0] = 255
    for name, pixels in zip(names, (table.image, dots), strict=True):
        (tmp_path / "d" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "d" / name)
    figures = json.loads(cli("repeats", "eval", "--dataset", "cells", "--root", "d").out)
    assert (figures["mae"], figures["f1"], figures["total"]["mae"]) == (0, 1, 8)


def test_the_baseline_under_the_papers_protocols(cli, fsc):
    options = "--task", "fit", "--method", "average", "--no-lpips", "--limit", 1
    figures = json.loads(cli("repeats", "eval", "--dataset", "fsc147", "--root", fsc, *options).out)
    # One element explains its box well, while the picture lacks the squares.
    assert figures["exemplar_psnr"] > 22 > figures["image_psnr"] > figures["flat_psnr"] and figures["mae"] == 1


def test_ablations_resume_and_refuse_other_settings(cli, refused, fsc, tmp_path):
    tiny = "--set", "crops.steps=[1,1,1]", "--set", "crops.batch=1", "--set", "crops.refine_steps=1"
    tiny += "--set", "crops.object_share=0.1"
    command = "repeats", "eval", "--dataset", "fsc147", "--root", fsc, "--task", "ablations", "--no-lpips", *tiny
    command += "--limit", 1, "--out", "a"
    first = cli(*command).out
    assert len({row["image_psnr"] for row in json.loads(first).values()}) >= 6 and len(json.loads(first)) == 9
    assert cli(*command).out == first  # the times too, so nothing was fitted again
    assert "crops.rate" in refused(*command, "--set", "crops.rate=0.1")
    assert "data = fsc147" in refused(*command, "--dataset", "fsc147-pairs")
    assert len(list(tmp_path.glob("a/*/*.jpg"))) == 9


def test_the_threshold_is_the_one_that_counts_best(cli, fsc, tmp_path):
    command = "repeats", "eval", "--dataset", "fsc147", "--root", fsc, "--task", "threshold", "--out", "t"
    best = json.loads(cli(*command).out)
    rows = json.loads((tmp_path / "t" / "metrics.json").read_text())["rows"]
    # Of the 20 objects in each picture, 11 and 8 are labelled: a low threshold counts too many, and a high one too few.
    assert best["mae"] == min(row["mae"] for row in rows) < min(rows[0]["mae"], rows[-1]["mae"])
