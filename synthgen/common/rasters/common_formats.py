"""Rasters from the formats that Pillow decodes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from synthgen.common.rasters.planes import Axis, Plane, choose_planes
from synthgen.common.rasters.profiles import cmyk_to_srgb
from synthgen.common.rasters.raster import Raster, check_size

_ONE_PICTURE = ("MPO", "HEIF")  # a phone's further frames are previews, depth maps or the rest of a burst


def read_pillow(image: Image.Image, name: str, channel: int | None, z: Plane) -> Raster:
    frames = _frame_count(image)
    choice = choose_planes(name, [Axis("I", frames)], channel, z)
    if frames == 1:
        raster = current_frame(image, name)
    else:
        position, rasters = image.tell(), []
        for (frame,) in choice.planes:
            image.seek(frame)
            rasters.append(current_frame(image, name))
        image.seek(position)  # the image may be the caller's
        bands = min(frame.values.shape[2] for frame in rasters)
        raster = Raster.of_array(np.max([frame.values[..., :bands] for frame in rasters], axis=0), name)
        raster = replace(raster, profile=rasters[0].profile)
    return raster if choice.band is None else raster.band(choice.band, name)


def read_pillow_channels(image: Image.Image, name: str, channel: int | None, z: Plane) -> Raster:
    """The chosen frame with just its stored channels: one if it is grey, else three."""
    is_grey = image.mode in ("1", "L", "LA")
    raster = read_pillow(image, name, channel if _frame_count(image) > 1 else None, z)
    return Raster(raster.values[..., : 1 if is_grey else len(raster.color_bands)])


def _frame_count(image: Image.Image) -> int:
    return 1 if image.format in _ONE_PICTURE else getattr(image, "n_frames", 1)


def current_frame(image: Image.Image, name: str) -> Raster:
    """The frame that `image` stands at, upright."""
    check_size(name, image.height, image.width)
    profile = image.info.get("icc_profile")
    if deep_png := _deep_png_file(image):
        import imagecodecs  # Pillow keeps only the high byte of 16-bit colour, which blackens 12-bit data

        raster = Raster.of_array(imagecodecs.png_decode(deep_png.read_bytes()), name)
        return replace(raster, profile=profile).oriented(image.getexif().get(ExifTags.Base.Orientation, 1))
    upright = ImageOps.exif_transpose(image)
    if upright.mode == "CMYK":
        upright, profile = cmyk_to_srgb(upright, profile), None
    elif not upright.mode.startswith(("I", "F")):
        upright = upright.convert("RGBA" if image.has_transparency_data else "RGB")
    return replace(Raster.of_array(np.asarray(upright), name), profile=profile)


def _deep_png_file(image: Image.Image) -> Path | None:
    filename = getattr(image, "filename", "")
    is_deep = image.format == "PNG" and any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))
    return Path(filename) if is_deep and filename else None
