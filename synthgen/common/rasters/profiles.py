"""ICC colour profiles."""

import io
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

# The many profiles of sRGB differ by less than this, in levels of 255 on average, and Display P3 by far more.
_SAME_AS_SRGB = 2
_COLOR_SPACE = slice(16, 20)  # its place in a profile's header


def is_rgb_profile(profile: bytes | None) -> bool:
    return profile is not None and profile[_COLOR_SPACE] == b"RGB "


def to_srgb(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    """(H, W, 3) uint8, converted. The same pixels if the profile is absent, damaged or that of sRGB."""
    transform = _transform(profile) if profile else None
    if transform is None or transform.input_mode == "CMYK":
        return pixels
    return np.array(transform.apply(Image.fromarray(pixels).convert(transform.input_mode)))


def from_srgb(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    """The opposite of `to_srgb`, for an RGB profile."""
    transform = _transform(profile) if profile else None
    if transform is None:
        return pixels
    from PIL import ImageCms

    back = ImageCms.buildTransform(transform.output_profile, transform.input_profile, "RGB", "RGB")
    return np.array(back.apply(Image.fromarray(pixels)))


def cmyk_to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    transform = _transform(profile) if profile else None
    return transform.apply(image) if transform and transform.input_mode == "CMYK" else image.convert("RGB")


@lru_cache(8)
def _transform(profile: bytes) -> Any:
    """Pillow's transform from `profile` to sRGB, or None if there is nothing to be done."""
    from PIL import ImageCms

    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        mode = {"RGB": "RGB", "GRAY": "L", "CMYK": "CMYK"}[source.profile.xcolor_space.strip()]
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, KeyError, ValueError, ImageCms.PyCMSError):
        return None  # as viewers do
    levels = np.arange(0, 256, 51, dtype=np.uint8)
    chart = Image.fromarray(np.stack(np.meshgrid(levels, levels, levels), -1).reshape(1, -1, 3)).convert(mode)
    change = np.asarray(transform.apply(chart), int) - np.asarray(chart.convert("RGB"))
    return transform if np.abs(change).mean() > _SAME_AS_SRGB else None
