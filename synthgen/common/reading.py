"""Finding users' pictures, and reading them the way a viewer shows them. docs/pictures.md has the rules."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from synthgen.common.errors import InputError
from synthgen.common.rasters.common_formats import read_pillow, read_pillow_channels
from synthgen.common.rasters.planes import Plane
from synthgen.common.rasters.profiles import is_rgb_profile
from synthgen.common.rasters.raster import Raster
from synthgen.common.rasters.showing import flatten, show

SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".heic", ".heif", ".hif", ".gif", ".bmp"),
    *(".tif", ".tiff", ".btf", ".tf8", ".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".j2k", ".tga"),
}
LOSSY_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".heic", ".heif", ".avif"}
_RAW_SUFFIXES = {".raw", ".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".orf", ".raf", ".rw2", ".pef", ".srw"}
# Pictures too, but in formats that are best converted first.
_UNREAD_SUFFIXES = {
    *_RAW_SUFFIXES,
    *(".czi", ".nd2", ".lif", ".oib", ".oif", ".oir", ".vsi", ".zvi", ".ims", ".dv", ".ics", ".mrxs"),
    *(".lsm", ".stk", ".svs", ".ndpi", ".scn", ".qptiff", ".bif", ".3fr", ".iiq", ".x3f", ".pcx", ".qoi", ".apng"),
    *(".dm3", ".dm4", ".mrc", ".dcm", ".dicom", ".nii", ".nrrd", ".fits", ".fit", ".fts", ".ecw", ".sid"),
    *(".psd", ".psb", ".xcf", ".svg", ".eps", ".emf", ".wmf", ".exr", ".hdr", ".jxl", ".jxr", ".ico", ".dds"),
}
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def image_files(folder: Path) -> list[Path]:
    """The pictures in and under `folder`, in a fixed order, leaving out hidden files and folders."""
    return _files(folder, SUFFIXES)


def unread_picture_files(folder: Path) -> list[Path]:
    """The files in and under `folder` that hold pictures, but that `image_files` leaves out for their format."""
    return _files(folder, _UNREAD_SUFFIXES)


def _files(folder: Path, suffixes: set[str]) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    found = (path for path in folder.rglob("*") if path.suffix.lower() in suffixes and path.is_file())
    return sorted(path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))


def read_raster(source: Path | Image.Image, channel: int | None = None, z: Plane = None) -> Raster:
    """A picture's stored values, upright, with what they mean.

    `channel` picks a channel, page or colour band, and `z` a plane of a Z stack or their "max"; both count from 0.
    """
    with _decoding(source) as name:
        if isinstance(source, Path) and _is_tiff(source):
            from synthgen.common.rasters.tiff import read_tiff

            return read_tiff(source, channel, z)
        with _in_pillow(source) as image:
            return read_pillow(image, name, channel, z)


def read_channels(source: Path | Image.Image, channel: int | None = None, z: Plane = None) -> Iterator[Raster]:
    """Every channel of the field that `read_raster` shows one of: the bands of these rasters, in their order.

    Each is decoded only when it is asked for.
    """
    with _decoding(source) as name:
        if isinstance(source, Path) and _is_tiff(source):
            from synthgen.common.rasters.tiff import read_tiff_channels

            yield from read_tiff_channels(source, channel, z)
        else:
            with _in_pillow(source) as image:
                yield read_pillow_channels(image, name, channel, z)


@contextmanager
def _decoding(source: Path | Image.Image) -> Iterator[str]:
    """Gives the picture's name, and makes one line of whatever goes wrong."""
    name = str(source) if isinstance(source, Path) else "image"
    try:
        with warnings.catch_warnings(action="ignore"):  # Pillow remarks on large pictures and on odd metadata
            yield name
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{name}: no such file") from None
    except Exception as error:  # on a damaged file, decoders raise nearly every type there is
        cause = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"{name}: cannot be read as an image ({cause})") from None


def _signature(path: Path) -> bytes:
    """Formats are told by content, since phones and uploads give files the wrong suffix."""
    if path.suffix.lower() in _RAW_SUFFIXES:  # many are TIFFs inside, whose first picture is only a thumbnail
        raise InputError(f"{path}: is a camera's raw file; export it as TIFF, PNG or JPEG")
    with path.open("rb") as file:
        return file.read(12)


def _is_tiff(path: Path) -> bool:
    return _signature(path).startswith(_TIFF_SIGNATURES)


def _in_pillow(source: Path | Image.Image) -> AbstractContextManager[Image.Image]:
    if isinstance(source, Image.Image):
        return nullcontext(source)
    if _signature(source)[4:8] == b"ftyp":
        import pi_heif

        pi_heif.register_heif_opener()
    return Image.open(source)


def read_pixels(
    source: Path | Image.Image, channel: int | None = None, z: Plane = None, *, use_profile: bool = True
) -> np.ndarray:
    """(H, W, 3) uint8 sRGB, or (H, W, 4) if the picture has transparency.

    Without `use_profile`, the stored colours are taken to be sRGB whatever the file says.
    """
    raster = read_raster(source, channel, z)
    return show(raster if use_profile else replace(raster, profile=None))


def read_rgb(
    source: Path | Image.Image, channel: int | None = None, z: Plane = None, *, use_profile: bool = True
) -> np.ndarray:
    """(H, W, 3) uint8 sRGB: `read_pixels` with its transparency filled in."""
    return flatten(read_pixels(source, channel, z, use_profile=use_profile))


class Photo(NamedTuple):
    """A picture in its own colour space, for work that must give its pixels back unchanged."""

    pixels: np.ndarray  # (H, W, 3) uint8
    profile: bytes | None = None  # ICC, to be written with them; None for sRGB


def read_photo(source: Path | Image.Image, channel: int | None = None, z: Plane = None) -> Photo:
    raster = read_raster(source, channel, z)
    if not is_rgb_profile(raster.profile):  # such as a grey one, which an RGB file cannot carry
        return Photo(flatten(show(raster)))
    return Photo(flatten(show(replace(raster, profile=None))), raster.profile)
