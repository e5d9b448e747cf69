"""Each step of a fit alone, on a drawn problem whose answer is known. The whole fit hides the loss of any one."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from torch.nn import functional as F

from synthgen.common import draws
from training.common.geometry import rotation
from training.config import CropsConfig
from training.fitting.alignment import align, rank_by_likeness
from training.fitting.ground import separate_ground
from training.fitting.layering import restack
from training.fitting.misfit import Target, misfit
from training.fitting.objects import mask_moments
from training.fitting.paper.crop_bank import Crop, CropBank, random_crop
from training.fitting.paper.crop_losses import crop_losses
from training.fitting.paper.merging import merge_parts
from training.fitting.priors import prototype_pull
from training.fitting.refinement import Refinement
from training.fitting.search import better_poses
from training.networks.decoder import load_decoder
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
    knots, elements = align(target, labels, mask_moments(labels.numpy(), pixels, 4), np.arange(4), 32)
    assert min(agreement(labels, drawn(elements, knots)[1])) > 0.85


def test_like_objects_get_neighbouring_appearances():
    angles = torch.tensor([3.0, 0, 5, 1, 4, 2]) * 0.95  # round most of a circle, which no one direction puts in order
    order = rank_by_likeness(torch.stack([angles.cos(), angles.sin() * 0.9, angles / 3], 1)).argsort().tolist()
    assert order in ([1, 3, 5, 0, 4, 2], [2, 4, 0, 5, 3, 1])


def test_the_compiled_loss_has_the_renderers_value_and_gradients():
    torch.manual_seed(0)
    knots = F.pad(torch.rand(3, 4, 10, 10), (1, 1, 1, 1))
    knots[:, :3] = torch.rand(3, 3, 12, 12)
    start, ids = ells([20.3, 31.1, 196.4], [10, 100, 250]), torch.tensor([1, 2, 0])
    picture, background, labels = torch.rand(1, 3, *SIZE), torch.rand(1, 3, *SIZE), drawn(start)[1] % 3
    learned = [knots, start.center, start.inverse, torch.rand(3, 3, 4), torch.tensor([0.1, 0.8, 0.4])]
    knots, center, inverse, color, appearance = (tensor.requires_grad_() for tensor in learned)
    elements = replace(start, center=center, inverse=inverse, color=color, appearance=appearance)

    behind = torch.cat([background, torch.zeros(1, 2, *SIZE)], 1)
    colors, shares = Raster(elements, *SIZE).render([knots], elements, behind, torch.eye(3, 2)).split(3, 1)
    own = shares[0, 0] * (labels == 1) + shares[0, 1] * (labels == 2)
    owners = (own - (labels > 0).float()).square() + (shares[0].sum(0) - own).square() - (labels > 0).float()
    expected = ((colors - picture).square() - (background - picture).square()).sum() / 6 + 0.1 * owners.sum()

    arrays = (each[0].permute(1, 2, 0).contiguous().numpy() for each in (picture, background))
    loss = misfit(Target(*arrays, labels.int().numpy(), 0.1), elements, ids, knots.permute(0, 2, 3, 1), [3])
    assert loss.item() == pytest.approx(expected.item(), rel=1e-3)
    ours, theirs = (list(torch.autograd.grad(each, learned)) for each in (loss, expected))
    ours[0], theirs[0] = ours[0][..., 1:-1, 1:-1], theirs[0][..., 1:-1, 1:-1]  # a knot's edge is never learned
    for got, wanted in zip(ours, theirs, strict=True):
        torch.testing.assert_close(got, wanted, rtol=0.01, atol=0.002 * wanted.abs().max().item())


def test_the_prior_pulls_knots_towards_smooth_solid_and_alike():
    knots = torch.full((3, 9, 9, 4), 0.8)
    knots[0, 4, 4, 0] = knots[2, ..., 1] = 1
    pull = prototype_pull(knots, torch.tensor([0, 0, 1]), torch.ones(3))
    assert pull[0, 4, 4, 0] > 0 > max(pull[0, 4, 5, 0], pull[0, 3, 4, 0], pull[1, 4, 4, 0])
    assert (pull[..., 3] < 0).all() and pull[..., 1].abs().max() < 1e-8  # another prototype's knot may differ


def test_parts_of_one_counted_object_become_one_element_that_covers_it():
    picture, labels = drawn(ells([25, 75], [0, 0]))
    masks = mask_moments(labels.numpy(), picture[0].permute(1, 2, 0).numpy(), 2)
    parts = Elements.at(torch.tensor([[20.0, 15], [21, 28], [150, 20], [71, 31]]), torch.eye(2).repeat(4, 1, 1) / 5)
    merged, counted = merge_parts(parts, ELL, labels.numpy(), masks)
    assert counted.tolist() == [False, True, True] and min(agreement(labels, drawn(merged[1:])[1])) > 0.85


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
