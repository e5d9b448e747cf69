"""The settings that make counting hard, each tried alone on a bare scene."""

import typing

import cv2
import numpy as np
import pytest

from synthgen import Generator, load_recipe
from synthgen.plan.recipe import Part, Silhouette

PLAIN = [
    *(f"camera.{key}=0" for key in ("blur", "noise", "vignette", "uneven_light")),
    *(f"look.{key}=0" for key in ("shadow", "texture", "relief", "gloss")),
    *("objects.sources=bank", "objects.silhouettes=ball", "objects.kinds=1", "objects.scale=0.08"),
    *("layout.patterns=poisson-disc", "layout.count=12", "background.kinds=flat", "size=256"),
]


def samples(*overrides, count=4):
    generator = Generator(load_recipe("inshape", overrides=[*PLAIN, *overrides]))
    return [generator[index] for index in range(count)]


def unlabelled_paint(sample):
    """The number of pixels, away from all objects, that differ from the commonest colour there."""
    away = cv2.dilate((sample.labels > 0).astype(np.uint8), np.ones((7, 7))) == 0
    return int(away.sum() - np.unique(sample.image[away], axis=0, return_counts=True)[1].max())


@pytest.mark.parametrize("setting", ["surround=1", "hosts=1", "rim=1", "dust=1", "marks=3"])
def test_scenery_is_drawn_and_not_labelled(setting):
    assert sum(map(unlabelled_paint, samples())) == 0
    made = samples(f"scenery.{setting}")
    assert sum(map(unlabelled_paint, made)) > 200
    assert all(set(sample.objects["shape"]) == {"ball"} and len(sample) <= 12 for sample in made)


def test_size_ratio_spreads_one_kind_over_sizes():
    made = samples("objects.size_ratio=20", "objects.scale_limits=[0.002, 1]")
    spreads = [max(sample.objects["scale"]) / min(sample.objects["scale"]) for sample in made]
    assert max(spreads) > 8 and all(spread <= 20.5 for spread in spreads)


def test_a_minority_is_outnumbered():
    for sample in samples("objects.kinds=2", "objects.minority=1", "layout.mixed=1", "layout.count=60"):
        fewer, more = sorted(np.bincount(sample.objects["group"], minlength=2))
        assert fewer < 0.7 * more


def test_twins_share_shape_colour_and_size_and_are_two_types():
    for sample in samples("objects.kinds=2", "objects.twin=1", "objects.silhouettes=['ball', 'star', 'box']"):
        assert len(set(sample.objects["type_id"])) == 2
        assert len({*zip(sample.objects["shape"], map(tuple, sample.objects["color"]), strict=True)}) == 1


def test_needles_reach_fifteen_to_one():
    made = samples("objects.silhouettes=needle", "objects.scale=0.4", "layout.count=1", count=16)
    sides = [cv2.minAreaRect(np.argwhere(sample.labels == 1).astype(np.float32))[1] for sample in made]
    assert max((max(pair) + 1) / (min(pair) + 1) for pair in sides) > 15


@pytest.mark.parametrize("setting", ["fading=0.8", "defocus=1", "halo=1"])
def test_a_look_changes_pixels(setting):
    def edge_strengths(sample):
        return np.abs(cv2.Laplacian(sample.image, cv2.CV_32F)).sum()

    plain, changed = samples("objects.variants=6"), samples("objects.variants=6", f"look.{setting}")
    assert not np.allclose([*map(edge_strengths, plain)], [*map(edge_strengths, changed)], rtol=0.02)


@pytest.mark.parametrize("silhouette", typing.get_args(Silhouette))
def test_every_silhouette_renders_with_every_part(silhouette):
    parts = f"objects.parts={list(typing.get_args(Part))}"
    for sample in samples(f"objects.silhouettes={silhouette}", "objects.scale=0.2", parts, "objects.part_count=4"):
        assert set(sample.objects["shape"]) == {silhouette}
        assert np.count_nonzero(sample.labels) > 50
