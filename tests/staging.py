"""Objects on known grounds, for testing edits against the truth."""

from collections import namedtuple

import cv2
import numpy as np
from skimage import data

Staged = namedtuple("Staged", "photo ground labels solid")
RADIUS = 24
ROW = [(60, 60), (160, 62), (260, 58), (60, 160), (160, 158), (260, 162)]


def plain():
    return np.random.default_rng(0).normal((205, 210, 200), 1.5, (230, 330, 3)).round().astype(np.uint8)


def woven():
    ys, xs = np.indices((230, 330))
    return (plain() * (0.75 + 0.2 * np.sin(xs / 2.1 + ys / 17) * np.sin(ys / 1.8))[..., None]).astype(np.uint8)


def grass():
    return (data.grass()[:230, :330, None] * (0.6, 1, 0.45)).astype(np.uint8)


def badge(degrees=0, color=(200, 50, 40)):
    """(96, 96, 4) float RGBA: an egg with a dark spot near its tip and fine rings. Turned counter-clockwise."""
    dy, dx = np.indices((96, 96)) - 47.5
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    along, across = cos * dx - sin * dy, sin * dx + cos * dy
    radius = np.hypot(along / 1.2, across * (1.15 + along / 120))
    shade = 0.9 + 0.1 * np.cos(np.hypot(along + 6, across - 5) * 1.4) - 0.5 * (np.hypot(along - 12, across - 4) < 5)
    return np.dstack([shade[..., None] * color, (RADIUS + 0.5 - radius).clip(0, 1)])


def stage(ground, places=ROW, badges=None, shadow=0.4):
    """Badges from back to front, with shadows towards the lower right. `solid` labels their wholly opaque pixels."""
    photo = ground.astype(float)
    labels, solid = np.zeros((2, *ground.shape[:2]), np.int32)
    badges = badges or [badge()] * len(places)
    areas = [np.s_[y - 48 : y + 48, x - 48 : x + 48] for x, y in places]
    for area, rgba in zip(areas, badges, strict=True):
        photo[area] *= 1 - shadow * np.roll(cv2.GaussianBlur(rgba[..., 3], (0, 0), 2), (8, 6), (0, 1))[..., None]
    for label, (area, rgba) in enumerate(zip(areas, badges, strict=True), 1):
        alpha = rgba[..., 3]
        photo[area] += alpha[..., None] * (rgba[..., :3] - photo[area])
        labels[area][alpha > 0.5], solid[area][alpha > 0], solid[area][alpha == 1] = label, 0, label
    return Staged(photo.round().astype(np.uint8), ground, labels, solid)


def near(mask, pixels):
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5) <= pixels


def roughened(labels):
    """As a detector draws them: too large, and a little aside."""
    return np.roll(cv2.dilate(labels.astype(np.uint8), np.ones((5, 5))), (2, 2), (0, 1)).astype(np.int32)
