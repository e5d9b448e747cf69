"""Laying a user's paint or cut-out into instances' frames, in each one's light."""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from training.common.geometry import rotation
from training.retouching.coloring import Lighting, lighting_of
from training.retouching.sprites import Sprite, shift
from training.retouching.windows import Window, blurred, widened
from training.scene.composition import Composition
from training.scene.drawing import instance_sprite
from training.scene.elements import SIDE, Elements, usual_frame
from training.scene.frames import framed, moments, to_frame

# Levels by which a painted copy differs from the picture. Less would take a JPEG's errors for paint.
_SURE_PAINT, _FAINT_PAINT = 30, 10
_LEAST_PAINT = 6  # pixels of an instance
_LIGHT_SAMPLES = 16  # instances that tell a kind's usual light
_MOST_RELIGHT = 0.5  # in log brightness; a greater difference between two instances is one of colour and not of light
_ELONGATED = 1.2  # length over width, from which a cut-out is laid along the instance
_LONGEST_CUTOUT = 2048  # pixels
SHARP_SIDE = 512  # of a prototype's picture to paint on


def strokes(painted: np.ndarray, picture: np.ndarray) -> np.ndarray:
    """(H, W, 4) uint8: the paint that makes `painted` differ from `picture`. Both are (H, W, 4) uint8."""
    difference = cv2.absdiff(painted, picture)[..., :3].max(2) * (np.minimum(painted, picture)[..., 3] > 0)
    paint = difference > 0
    if paint.any() and np.median(difference[paint]) < _FAINT_PAINT:
        # A lossy copy differs a little everywhere, and much at edges. Paint is a colour that nothing nearby has.
        around = np.ones((3, 3))
        novelty = np.maximum(
            cv2.subtract(painted, cv2.dilate(picture, around)), cv2.subtract(cv2.erode(picture, around), painted)
        )
        sure = paint & (blurred(novelty[..., :3].max(2).astype(np.float32), 1) > _SURE_PAINT)
        paint = widened(sure, 1.5) & (difference > _SURE_PAINT)
    # Where a stroke crosses its own colour it changes nothing, and would be left with gaps.
    paint = cv2.morphologyEx(paint.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3)))
    return np.dstack([painted[..., :3], paint * painted[..., 3]])


def painted_instances(scene: Composition, paint: np.ndarray) -> dict[int, np.ndarray]:
    """By index, each instance that (H, W, 4) uint8 paint lies on, and its share of it as a picture of its frame."""
    areas = np.bincount(scene.labels[paint[..., 3] > 0], minlength=len(scene) + 1)[1:]
    found = {}
    for index in np.flatnonzero(areas >= _LEAST_PAINT).tolist():
        if sprite := instance_sprite(scene, index):
            owners, share = sprite.window.cut(scene.labels), sprite.window.cut(paint)
            share[..., 3] *= widened(sprite.alpha > 0.5, 1) & np.isin(owners, [0, index + 1])
            own = replace(Sprite.of_rgba(share), window=sprite.window)
            found[index] = framed(own, to_frame(scene.elements, index))
    return found


def lighting(scene: Composition, index: int) -> np.ndarray:
    """(3,): an instance's `Lighting`, in its frame."""
    sprite = instance_sprite(scene, index)
    return np.array(lighting_of(sprite, to_frame(scene.elements, index))) if sprite else np.zeros(3)


def usual_lighting(scene: Composition, prototype: int) -> np.ndarray:
    members = np.flatnonzero(scene.elements.prototype.numpy() == prototype)
    return np.median([lighting(scene, index) for index in members[:: math.ceil(len(members) / _LIGHT_SAMPLES)]], axis=0)


def light_change(before: np.ndarray, after: np.ndarray, new_to_old: np.ndarray | None = None) -> Lighting:
    """From one `lighting` to another. Given a (2, 2) map into their frame, it is stated in the frame that is mapped."""
    change = (after - before).clip(-_MOST_RELIGHT, _MOST_RELIGHT)
    along_x, along_y = change[1:] if new_to_old is None else change[1:] @ new_to_old
    return float(change[0]), float(along_x), float(along_y)


def typical_instance(scene: Composition, prototype: int) -> int | None:
    """The index of an instance that stands for a prototype, as the scene is now."""
    members = np.flatnonzero(scene.elements.prototype.numpy() == prototype).tolist()
    typical = scene.originals.typical(prototype)
    return min(members, key=lambda index: scene.ids[index] != typical, default=None)


class SharpPrototype(NamedTuple):
    """A typical instance, whole and upright."""

    pixels: np.ndarray  # (SHARP_SIDE, SHARP_SIDE, 4) uint8
    frame: np.ndarray  # the map from those pixels to its frame
    instance: int  # its index


def sharp_prototype(scene: Composition, prototype: int) -> SharpPrototype | None:
    """None if the prototype has no instance left."""
    index = typical_instance(scene, prototype)
    if index is None or not (sprite := instance_sprite(scene, index)):
        return None
    shape = usual_frame(scene.elements[scene.elements.prototype == prototype]).numpy()
    from_frame = shift(SHARP_SIDE / 2, SHARP_SIDE / 2)
    from_frame[:2, :2] = shape * SHARP_SIDE / 2 / np.abs(shape).sum(1).max()
    upright = sprite.warped(from_frame @ to_frame(scene.elements, index), Window(0, 0, SHARP_SIDE, SHARP_SIDE))
    return SharpPrototype(upright.rgba(), np.linalg.inv(from_frame), index)


def squared(cutout: np.ndarray) -> np.ndarray:
    """An (h, w, 4) uint8 cut-out in the middle of a square picture, with a transparent margin."""
    sprite = Sprite.of_rgba(Window.around(cutout[..., 3] > 0).cut(cutout))
    height, width = sprite.window.shape
    zoom = min(1, _LONGEST_CUTOUT / max(height, width))
    side = math.ceil(1.1 * zoom * max(height, width)) + 2
    matrix = shift((side - zoom * width) // 2, (side - zoom * height) // 2) @ np.diag([zoom, zoom, 1])
    return sprite.warped(matrix, Window(0, 0, side, side)).rgba()


def as_prototype(square: Sprite) -> Tensor:
    """(2, 4, 64, 64), with two equal knots."""
    texels = cv2.resize(np.dstack([square.colors, 255 * square.alpha]), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    return torch.from_numpy(texels).round().permute(2, 0, 1).repeat(2, 1, 1, 1) / 255


def poses_for(scene: Composition, square: Sprite) -> Elements:
    """The scene's elements, posed so that a square picture has each one's place, area, direction and foreshortening."""
    elements, new = scene.elements.detached(), moments(square.alpha)
    new_angle, new_length = _long_axis(new.covariance)
    along = np.array([math.cos(new_angle), math.sin(new_angle)]) if new_length > _ELONGATED else np.array([0.0, 1.0])
    mirror = 2 * np.outer(along, along) - np.eye(2)
    for prototype in elements.prototype.unique().tolist():
        members = elements.prototype == prototype
        old = moments(scene.prototypes[prototype][:, 3].mean(0).numpy())
        usual = usual_frame(elements[members]).numpy()
        old_angle, old_length = _long_axis(usual @ old.covariance @ usual.T)
        turn = (new_angle - old_angle + math.pi / 2) % math.pi - math.pi / 2
        turn *= min(old_length, new_length) > _ELONGATED
        zoom = math.sqrt(old.area * np.linalg.det(usual) / new.area)
        before = np.linalg.inv(elements.inverse[members].numpy())
        frames = before @ np.linalg.inv(usual) @ rotation(torch.tensor(turn)).numpy() * zoom
        frames[np.linalg.det(frames) < 0] @= mirror  # a cut-out with writing on it must stay legible
        elements.center[members] += torch.from_numpy((before @ old.center - frames @ new.center).astype(np.float32))
        elements.inverse[members] = torch.from_numpy(np.linalg.inv(frames).astype(np.float32))
    return elements


def _long_axis(covariance: np.ndarray) -> tuple[float, float]:
    """Its angle in radians, clockwise on a picture; and length over width."""
    values, vectors = np.linalg.eigh(covariance)
    return math.atan2(vectors[1, 1], vectors[0, 1]), math.sqrt(values[1] / values[0])
