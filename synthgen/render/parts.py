"""Inner detail painted on an object: borders, spots, pictures and the like, none of which is an object itself."""

import string
from dataclasses import dataclass

import cv2
import numpy as np

from synthgen.common import draws
from synthgen.common.draws import Rng, uniform
from synthgen.render import materials
from synthgen.sources.pools import Sources


@dataclass
class Surface:
    """An object's paint while it is being made. Arrays are (H, W, ...) float32."""

    paint: np.ndarray  # fixed R, G, B in 0-255, then the weight of the instance's own colour
    depth: np.ndarray  # distance from the outline, 1 at the innermost point
    bumps: np.ndarray  # height in pixels, on top of the bevel

    def cover(self, mask: np.ndarray, paint: np.ndarray) -> None:
        self.paint += mask.clip(0, 1)[..., None] * (paint - self.paint)


def accent(rng: Rng) -> np.ndarray:
    """A second colour: a shade of the instance's own, a tint of it, or an unrelated one."""
    choice = rng.random()
    if choice < 0.3:
        return np.array([0, 0, 0, uniform(rng, (0.0, 0.7))], np.float32)
    if choice < 0.55:
        white = uniform(rng, (0.3, 1.0))
        return np.array([250 * white] * 3 + [1 - white], np.float32)
    return np.array([*draws.color(rng, "natural"), 0], np.float32)


def lettering(rng: Rng, height: int, width: int, letters: int, size: float) -> np.ndarray:
    """A 0-1 mask of random characters, about `size` of the height."""
    alphabet = string.ascii_letters + string.digits + " " * 8 * (letters > 3)
    text = "".join(alphabet[index] for index in rng.integers(len(alphabet), size=letters))
    scale, mask = size * height / 22, np.zeros((height, width), np.uint8)
    stroke = max(1, round(scale * 2))
    (text_width, text_height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, stroke)
    origin = (width - text_width) // 2, (height + text_height) // 2
    cv2.putText(mask, text, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, 255, stroke, cv2.LINE_AA)
    return mask.astype(np.float32) / 255


def add_part(surface: Surface, part: str, rng: Rng, variant: Rng, sources: Sources) -> None:
    """`rng` repeats for every variant of a kind; `variant` does not."""
    depth = surface.depth
    height, width = depth.shape
    sharp = min(height, width) / 2  # pixels to one unit of depth, which makes an edge one pixel wide
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]  # type: ignore[misc]
    paint = accent(rng)
    match part:
        case "border":
            surface.cover((uniform(rng, (0.08, 0.3)) - depth) * sharp, paint)
        case "core":
            shift = variant.normal(0, uniform(rng, (0, 0.3)), 2)
            inside = uniform(rng, (0.12, 0.55)) - np.hypot(x - shift[0], y - shift[1])
            mask = (inside * draws.log_uniform(rng, (3, sharp + 3))).clip(0, 1)
            surface.cover(mask, paint)
            surface.bumps += mask * sharp * uniform(rng, (-0.2, 0.1))
        case "spots" | "studs":
            cells = draws.integer(rng, (5, 11) if part == "spots" else (2, 3))
            wander = variant.normal(0, 0.17, (2, cells + 1, cells + 1)) * (part == "spots")
            u, v = (x + 1) * cells / 2, (y + 1) * cells / 2
            row, column = v.astype(int), u.astype(int)
            distance = np.hypot(u % 1 - 0.5 - wander[0, row, column], v % 1 - 0.5 - wander[1, row, column])
            mask = ((uniform(rng, (0.14, 0.3)) - distance) * 2 * sharp / cells + 0.5).clip(0, 1)
            surface.cover(mask * uniform(rng, (0.3, 1.0) if part == "spots" else (0.0, 0.6)), paint)
            surface.bumps += mask * sharp * uniform(rng, (-0.1, 0.1))
        case "stripes":
            turn = draws.pick(rng, {0.0: 1, np.pi / 2: 1, rng.random() * 3: 1})
            along = np.arctan2(y, x) if rng.random() < 0.2 else x * np.cos(turn) + y * np.sin(turn)
            wave = np.sin(along * draws.integer(rng, (2, 12)) + uniform(variant, (0, 1)))
            surface.cover((wave * 3 - uniform(rng, (0, 2))).clip(0, 1) * uniform(rng, (0.3, 1.0)), paint)
        case "rings":
            wave = np.sin(depth * uniform(rng, (8, 30)) + uniform(variant, (0, 2)))
            surface.cover(wave.clip(0, 1) * uniform(rng, (0.15, 0.8)), paint)
        case "glyph":
            mask = lettering(variant, height, width, draws.integer(rng, (1, 2)), uniform(rng, (0.2, 0.45)))
            surface.cover(mask, paint)
        case "blush":
            cloud = materials.patch("plastic", variant, height, width, uniform(rng, (60, 250)) / height)
            surface.cover(cloud * uniform(rng, (1, 3)) + uniform(variant, (-0.3, 0.5)), paint)
        case "shade":
            ramp = depth if rng.random() < 0.5 else 1 - depth
            surface.cover(ramp ** uniform(rng, (1, 4)) * uniform(rng, (0.5, 1.3)) * uniform(variant, (0.5, 1.2)), paint)
        case "speckle" | "patches":
            texels = uniform(rng, (40, 200) if part == "speckle" else (12, 60)) / (height * width) ** 0.5
            grain = materials.patch("stone" if part == "speckle" else "marble", variant, height, width, texels)
            surface.cover(grain * uniform(rng, (0.3, 1.2)) + uniform(variant, (-0.3, 0.4)), paint)
        case "chrome":
            along = x * variant.normal(0, 3) + y * variant.normal(0, 3) + depth * uniform(rng, (0, 7))
            wave = np.sin(along + uniform(variant, (0, 7))) * uniform(rng, (0.4, 1.0))
            surface.cover(wave, np.array([250, 250, 250, 0], np.float32))
            surface.cover(-wave, np.array([0, 0, 0, 0.2], np.float32))
        case "slit":
            across, along = (x, y) if height >= width else (y, x)
            inside = 1 - np.hypot(across / uniform(rng, (0.1, 0.35)), along / uniform(rng, (0.5, 1.1)))
            surface.cover(3 * inside, paint)
        case "band":
            along = y if height >= width else x
            inside = uniform(rng, (0.15, 0.7)) - np.abs(along - uniform(rng, (-0.8, 0.8)))
            surface.cover(np.broadcast_to(inside * sharp, depth.shape), paint)
        case "picture" | "photo":
            picture = _picture(variant if rng.random() < 0.7 else rng, sources, height, width)
            own = uniform(rng, (0, 1)) ** 2
            tinted = np.dstack([picture * (1 - own), picture.mean(2) * (own / 128)])
            surface.cover((depth - uniform(rng, (0.05, 0.35))) * sharp if part == "picture" else depth * 0 + 1, tinted)


def _picture(rng: Rng, sources: Sources, height: int, width: int) -> np.ndarray:
    photo = sources.swatch(rng)
    side = int(min(photo.shape[:2]) * uniform(rng, (0.2, 0.9))) + 1
    top, left = (draws.integer(rng, (0, limit - side)) for limit in photo.shape[:2])
    crop = photo[top : top + side, left : left + side]
    return cv2.resize(crop, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32)
