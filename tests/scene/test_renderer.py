from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from training.common.geometry import rotation
from training.fitting.search import missed_elements
from training.fitting.selection import select
from training.scene.elements import Elements
from training.scene.renderer import Raster


def layer_by_layer(knots, elements, picture):
    """The paper's compositing, each element over the whole canvas."""
    ys, xs = torch.meshgrid(*(torch.arange(side) + 0.5 for side in picture.shape[2:]), indexing="ij")
    for index in range(len(elements)):
        one = elements[index]
        grid = (torch.stack([xs, ys], 2) - one.center) @ one.inverse.T
        rgba = torch.lerp(knots[0], knots[1], one.appearance)[None]
        color = F.grid_sample(rgba[:, :3], grid[None], padding_mode="border", align_corners=False)
        alpha = F.grid_sample(rgba[:, 3:], grid[None], align_corners=False) * one.presence
        picture = picture.lerp(F.conv2d(color, one.color[:, :3, None, None], one.color[:, 3]), alpha)
    return picture


@given(st.integers(0, 1000), st.integers(1, 9))
def test_tiles_give_the_same_picture_and_gradients_as_whole_layers(seed, count):
    torch.manual_seed(seed)
    inner, background = torch.rand(2, 4, 6, 6, requires_grad=True), torch.rand(1, 3, 22, 27)
    knots = F.pad(inner, (1,) * 4)  # tiles rely on a transparent margin
    inverse = rotation(7 * torch.rand(count)) / (3 + 6 * torch.rand(count, 2, 1))
    parts = 22 * torch.rand(count, 2), inverse, torch.rand(count, 3, 4), torch.rand(count), torch.rand(count)
    elements = Elements(torch.zeros(count).long(), *(part.requires_grad_() for part in parts))
    pictures = (
        Raster(elements, 22, 27).render([knots], elements, background),
        layer_by_layer(knots, elements, background),
    )
    torch.testing.assert_close(*pictures, atol=1e-4, rtol=0)
    gradients = (
        torch.autograd.grad(picture.square().sum(), [inner, *parts[2:]], retain_graph=True) for picture in pictures
    )
    torch.testing.assert_close(*gradients, atol=2e-3, rtol=1e-3)


SQUARE = F.pad(torch.ones(2, 4, 8, 8), (2,) * 4)  # white, 8 pixels across at the size below


def squares(*centers):
    return Elements.at(torch.tensor(centers), torch.eye(2).repeat(len(centers), 1, 1) / 6)


def drawn(elements):
    return Raster(elements, 40, 60).render([SQUARE], elements, torch.zeros(1, 3, 40, 60))


def test_selection_keeps_what_pays_and_overlaps_little():
    target = drawn(squares((10.0, 10), (14, 10), (40, 20)))
    candidates = squares((14.0, 10), (20, 30), (40, 20), (10, 10))  # the last is in front
    verdict = select([SQUARE], candidates, target, 0 * target, 1e-3, 0.1)
    assert verdict.kept.tolist() == [False, False, True, True]
    assert verdict.gain == pytest.approx([16, -32, 32, 32], abs=0.01)
    assert select([SQUARE], candidates, target, 0 * target, 1e-3, 0.4).kept[0]  # its IoU is a third


def test_a_missed_object_is_found_in_the_residual_and_a_large_patch_is_not():
    target = drawn(squares((10.0, 10), (30.5, 28.5)))
    target[..., :, 44:] = 1
    found = missed_elements([SQUARE], squares((10.0, 10)), target, 0 * target, 10)
    assert found.center.tolist() == [[30.5, 28.5]]


def test_labels_are_the_topmost_element_that_passes_a_half():
    elements = replace(squares((10.0, 10), (14, 10), (18, 10)), presence=torch.tensor([1, 1, 0.4]))
    row = Raster(elements, 20, 30).labels([SQUARE], elements)[0, 10]
    assert row.tolist() == np.repeat([0, 1, 2, 0], [6, 4, 8, 12]).tolist()


def test_with_clipping_a_faint_element_cannot_pass_for_a_solid_one():
    solid = Elements.at(torch.tensor([[6.0, 6]]), torch.eye(2)[None] / 6)
    faint = replace(solid, color=4 * solid.color, presence=solid.presence / 4)
    raster, black = Raster(faint, 12, 12), torch.zeros(1, 3, 12, 12)
    assert [raster.render([SQUARE], faint, black, clip=clip).max().item() for clip in (False, True)] == [1, 0.25]
