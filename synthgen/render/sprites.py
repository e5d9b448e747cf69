"""A kind of object as a small picture with surface normals, made once and then drawn many times."""

from typing import NamedTuple

import cv2
import numpy as np

from synthgen.plan.description import Kind
from synthgen.render import materials, parts
from synthgen.render.kernels import surface_normals
from synthgen.render.outlines import ACCENT, HOLE, outline
from synthgen.sources.pools import Sources

_OVERSAMPLE = 4
_LARGEST_PROP = 160  # pixels; scenery is enlarged from this, as nothing measures its edge


class Sprite(NamedTuple):
    # (H, W, 8) float32: R, G, B, weight of the instance colour, alpha, normal x, normal y, unused.
    # Colours are not premultiplied, and continue past the outline so that resampling leaves no fringe.
    pixels: np.ndarray
    shadow: np.ndarray  # (h, w) float32, blurred alpha about the same centre
    length: float  # pixels to one unit of the kind's frame


def make_sprite(kind: Kind, variant: int, image_size: float, sources: Sources) -> Sprite:
    """One variant of a kind, as sharp as an image of `image_size` pixels needs."""
    length = max(kind.scale * image_size, 6.0)
    if not kind.labelled and kind.shape != "text":
        length = min(length, _LARGEST_PROP / min(kind.extent) ** 0.5)
    softness = kind.softness + kind.defocus * (variant / kind.variants) ** 2
    halo_width = 0.06 * length * min(kind.extent) + 0.5 if kind.halo else 0.0
    margin = 2 + round(softness * length * 0.4 + 3 * halo_width + 2 * kind.feather)
    if kind.source == "cutouts":
        pixels = _photographed(sources.cutout_pixels(kind.cutouts[variant]), length, margin)
    else:
        pixels = _procedural(kind, variant, length, margin, sources)
    alpha = np.ascontiguousarray(pixels[..., 4])
    if softness:
        pixels[..., 4] = cv2.GaussianBlur(alpha, (0, 0), softness * length * min(kind.extent) * 0.16)
    if kind.feather:
        pixels[..., 4] = cv2.GaussianBlur(pixels[..., 4], (0, 0), kind.feather)
    if kind.halo:
        _add_halo(pixels, kind.halo, halo_width)
    spread = length * (0.07 * min(kind.extent) ** 0.5 if kind.stands else 0.012)
    border = int(2 * spread) + 1
    padded = cv2.copyMakeBorder(alpha, border, border, border, border, cv2.BORDER_CONSTANT, value=0)
    box = (2 * int(spread) + 1,) * 2
    return Sprite(pixels, cv2.blur(cv2.blur(padded, box), box), length)


def _add_halo(pixels: np.ndarray, strength: float, width: float) -> None:
    """A fringe as phase contrast or a sharpening filter makes. It covers under half, so it stays out of the mask."""
    alpha = pixels[..., 4].copy()
    fringe = (2 * abs(strength) * cv2.GaussianBlur(alpha, (0, 0), width)).clip(0, 0.49)
    total = np.maximum(alpha, fringe)
    tone = np.array([255, 255, 255, 0] if strength > 0 else [0, 0, 0, 0], np.float32)
    pixels[..., :4] += ((total - alpha) / (total + 1e-4))[..., None] * (tone - pixels[..., :4])
    pixels[..., 4] = total


def _photographed(rgba: np.ndarray, length: float, margin: int) -> np.ndarray:
    zoom = length / max(rgba.shape[:2])
    size = max(round(rgba.shape[1] * zoom), 1), max(round(rgba.shape[0] * zoom), 1)
    resized = cv2.resize(rgba, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
    padded = cv2.copyMakeBorder(resized, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
    pixels = np.zeros((*padded.shape[:2], 8), np.float32)
    pixels[..., :3] = padded[..., :3]
    pixels[margin:-margin, margin:-margin, 4] = resized[..., 3] * np.float32(1 / 255)
    return pixels


def _procedural(kind: Kind, variant: int, length: float, margin: int, sources: Sources) -> np.ndarray:
    rng, variant_rng = np.random.default_rng(kind.seed), np.random.default_rng([kind.seed, variant + 1])
    width, height = (int(side * length) + 2 * margin + 1 for side in kind.extent)
    solid, accented = np.zeros((2, height * _OVERSAMPLE, width * _OVERSAMPLE), np.uint8)
    pieces = outline(kind.shape, kind.extent, kind.deform, rng, variant_rng)
    for polygon, role in pieces:
        corners = [np.rint(((polygon * length + (width / 2, height / 2)) * _OVERSAMPLE - 0.5) * 16).astype(np.int32)]
        cv2.fillPoly(solid, corners, 255 * (role != HOLE), shift=4)
        if len(pieces) > 1:
            cv2.fillPoly(accented, corners, 255 * (role == ACCENT), shift=4)
    alpha = _shrink(solid)
    if kind.shape == "text":
        alpha *= parts.lettering(variant_rng, height, width, 10, 0.6)

    # Measured on a finer grid than the sprite's, or small objects get faceted normals.
    distance = cv2.distanceTransform(solid[1::2, 1::2], cv2.DIST_L2, 5)
    distance = cv2.resize(distance, (width, height), interpolation=cv2.INTER_AREA) * np.float32(0.5)
    innermost = max(float(distance.max()), 0.5)
    grain = materials.patch(kind.material, variant_rng, height, width, min(2.0, 60 * 4 ** rng.random() / length))
    paint = np.zeros((height, width, 4), np.float32)
    paint[..., 3] = 1
    surface = parts.Surface(paint, distance / innermost, grain * np.float32(0.5 * kind.texture))
    for part in kind.parts:
        parts.add_part(surface, part, np.random.default_rng(rng.integers(2**31)), variant_rng, sources)
    if len(pieces) > 1:
        surface.cover(_shrink(accented) / np.maximum(alpha, 1e-3), parts.accent(rng))

    box = (2 * int(innermost * kind.bevel * 0.2) + 1,) * 2
    shading = 1 + grain * np.float32(0.4 * kind.texture)
    bevel = max(innermost * kind.bevel, 1.0)
    return surface_normals(surface.paint, shading, alpha, cv2.blur(distance, box), surface.bumps, bevel)


def _shrink(mask: np.ndarray) -> np.ndarray:
    half = cv2.resize(mask, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(half, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) * np.float32(1 / 255)
