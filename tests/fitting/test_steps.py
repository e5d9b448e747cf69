"""Each step of a fit alone, on a drawn problem whose answer is known. The whole fit hides the loss of any one."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from synthgen.common import draws
from training.common.geometry import rotation
from training.config import CropsConfig
from training.fitting.alignment import align, principal_rank
from training.fitting.crop_bank import Crop, CropBank, random_crop
from training.fitting.crop_losses import crop_losses
from training.fitting.ground import separate_ground
from training.fitting.layering import restack
from training.fitting.refinement import Refinement
from training.fitting.search import better_poses
from training.networks.decoder import load_decoder
from training.networks.masks import Masks
from training.scene.elements import Elements
from training.scene.renderer import Raster

SIZE = 48, 200
ELL = torch.zeros(2, 4, 24, 24)  # a white L, which no turn or flip leaves as it is
ELL[:, :3] = ELL[:, 3, 3:21, 5:11] = ELL[:, 3, 15:21, 5:18] = 1


def ells(xs, degrees):
    centers = torch.tensor([[x, 24.0] for x in xs])
    return Elements.at(centers, rotation(torch.tensor(degrees).float().deg2rad()) / 16)


def drawn(elements, prototype=ELL):
    """The picture on black, and its labels."""
    raster = Raster(elements, *SIZE)
    picture = raster.render([prototype], elements, torch.zeros(1, 3, *SIZE))
    return picture, raster.labels([prototype], elements)[0].long()


def agreement(first, second):
    """IoU of each label."""
    return [((first == n) & (second == n)).sum() / ((first == n) | (second == n)).sum() for n in first.unique()[1:]]


def test_alignment_finds_each_objects_turn():
    target, labels = drawn(ells([25, 75, 125, 175], [0, 90, 180, 300]))
    pixels = (255 * target[0].permute(1, 2, 0)).byte().numpy()
    knots, elements = align(target, labels, Masks(labels.numpy(), pixels, 4), np.arange(4), 32)
    assert min(agreement(labels, drawn(elements, knots)[1])) > 0.85


def test_appearances_follow_the_direction_in_which_objects_differ_most():
    # The two directions are so nearly equal that an iteration would take hundreds of steps to tell them apart.
    first, second = torch.tensor([-3.0, -1, 1, 3]), 0.99 * torch.tensor([-1.0, 3, -3, 1])
    order = principal_rank(torch.stack([first, second], 1) @ rotation(torch.tensor(0.5)) + 7).tolist()
    assert sorted(order) == [0.125, 0.375, 0.625, 0.875] and order in (sorted(order), sorted(order)[::-1])


def test_the_search_turns_an_element_right_round_and_leaves_the_others():
    target, labels = drawn(ells([25, 75, 125], [0, 90, 180]))
    wrong = ells([25, 75, 127], [0, 90, 0])
    mended = better_poses([ELL], wrong, target, labels, torch.tensor([1, 2, 3]))
    assert agreement(labels, drawn(wrong)[1])[2] < 0.4 and min(agreement(labels, drawn(mended)[1])) > 0.8
    assert torch.equal(mended.inverse[:2], wrong.inverse[:2])


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0], [1, 2, 0]])
def test_layers_are_put_in_the_order_that_the_picture_shows(order):
    elements = ells([40, 45, 50], [0, 0, 0])
    elements = replace(elements, color=elements.color * torch.eye(3)[:, :, None])  # red, under green, under blue
    target, labels = drawn(elements)
    ids = torch.tensor(order) + 1
    assert ids[restack([ELL], elements[order], target, labels, ids)].tolist() == [1, 2, 3]


def test_masks_lose_the_ground_that_they_overhang_but_no_spot_of_its_colour():
    image, labels = np.full((80, 80, 3), 200, np.uint8), np.zeros((80, 80), np.int32)
    image[25:55, 25:55], image[38:42, 38:42] = 30, 200
    labels[22:58, 22:58] = 1
    backdrop, trimmed = separate_ground(image, labels, 30)
    assert (backdrop == 200).all() and trimmed[25:55, 25:55].all() and trimmed.sum() == 30 * 30


@pytest.mark.parametrize("rebound", [True, False])
def test_refinement_reaches_a_goal_and_keeps_to_its_limits(rebound):
    start = ells([20], [0])
    changes = Refinement(start, 0.25, rebound=rebound, shift_unit=10, slide_unit=2)
    optimizer = torch.optim.Adam([changes.shift, changes.warp, changes.tint, changes.slide], 0.05)

    def loss(step, elements):
        return (elements.center - 30).abs().sum() - elements.inverse.sum() - elements.appearance.sum()

    end = changes.descend(loss, optimizer, 60, lambda step: 1 - step / 60, lambda: None)
    torch.testing.assert_close(end.center, torch.tensor([[30.0, 30]]), atol=0.1, rtol=0)
    torch.testing.assert_close(end.inverse, (torch.eye(2)[None] + 0.25) / 16)
    assert end.appearance.item() == 1


@pytest.mark.parametrize("seed", range(4))
def test_a_crops_point_and_box_are_those_of_its_pixels(seed):
    image = cv2.ellipse(np.zeros((100, 120, 3), np.uint8), (65, 45), (14, 6), 0, 0, 360, (255, 255, 255), -1)
    points, boxes = np.array([[65.5, 45.5], [500, 500]]), np.array([[51.0, 39, 80, 52]])
    crop = random_crop(draws.stream("test", seed), image, 96, 192, points, boxes)
    rows, columns = np.nonzero(crop.pixels[..., 0] > 127)
    assert 192 * crop.points == pytest.approx(np.array([[columns.mean(), rows.mean()]]) + 0.5, abs=1)
    assert 192 * crop.box == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=2)


@pytest.fixture
def white_crop():
    """A decoder whose elements are far brighter than white, and a crop that has no exemplar."""
    model = load_decoder()
    model.color[-1].bias.data += 100
    crop = Crop(np.full((224, 224, 3), 255, np.uint8), np.array([[0.5, 0.5]]), None)
    return model, CropBank(model, lambda key: crop, 1)([0])


def test_colours_are_clipped_unless_there_is_a_location_loss(white_crop):
    clipped, unclipped = (
        crop_losses(*white_crop, CropsConfig(location_loss=locations), shared=True, knots=1)["reconstruction"]
        for locations in (False, True)
    )
    assert unclipped > 5 * clipped


def test_a_batch_without_an_exemplar_has_the_same_losses_as_any_other(white_crop):
    losses = crop_losses(*white_crop, CropsConfig(exemplar_loss=True), shared=False, knots=1)
    assert list(losses) == ["reconstruction", "location", "exemplar"] and losses["exemplar"] == 0
