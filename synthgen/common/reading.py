"""Reading users' pictures the way a viewer shows them."""

import io
import warnings
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, ImageOps

from synthgen.common.errors import InputError

SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif", ".avif", ".ppm", ".pgm"}
# Pictures too, but in formats that must be converted first.
_UNREAD_SUFFIXES = {
    *(".raw", ".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".orf", ".raf", ".rw2", ".pef", ".srw"),
    *(".czi", ".nd2", ".lif", ".oib", ".oif", ".oir", ".vsi", ".zvi", ".ims", ".dv", ".ics", ".mrxs"),
    *(".dm3", ".dm4", ".mrc", ".dcm", ".dicom", ".nii", ".nrrd", ".fits", ".fit", ".fts", ".ecw", ".sid"),
    *(".psd", ".psb", ".xcf", ".svg", ".eps", ".emf", ".wmf", ".exr", ".hdr", ".jxl", ".jxr", ".ico", ".dds"),
}
MAX_PIXELS = 150_000_000
Plane = Literal["max"] | int | None  # of a Z stack


def image_files(folder: Path) -> list[Path]:
    """The pictures in and under `folder`, in a fixed order, leaving out hidden files and folders."""
    return _files(folder, SUFFIXES)


def unread_picture_files(folder: Path) -> list[Path]:
    """The files in and under `folder` that hold pictures in a format that is not read."""
    return _files(folder, _UNREAD_SUFFIXES)


def _files(folder: Path, suffixes: set[str]) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    pictures = (path for path in folder.rglob("*") if path.suffix.lower() in suffixes and path.is_file())
    return sorted(path for path in pictures if not any(part[0] == "." for part in path.relative_to(folder).parts))


def read_pixels(source: Path | Image.Image, channel: int | None = None, z: Plane = None) -> np.ndarray:
    """(H, W, 3 or 4) uint8, upright. `channel` picks one page, plane or colour channel, counted from 0."""
    name = str(source) if isinstance(source, Path) else "image"
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            if not isinstance(source, Path):
                planes = _pillow_planes(source, name)
            elif source.suffix.lower() in (".tif", ".tiff"):
                planes = _tiff_planes(source)
            else:
                with Image.open(source) as opened:
                    planes = _pillow_planes(opened, name)
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{name}: no such file") from None
    except (OSError, ValueError, SyntaxError, RuntimeError, IndexError, Image.DecompressionBombError) as error:
        raise InputError(f"{name}: cannot be read as an image ({error})") from None
    if len(planes) == 1 and channel is not None and planes[0].ndim == 3:
        planes = list(np.moveaxis(planes[0], 2, 0))
    if channel is None and len(planes) > 1:
        raise InputError(f"{name}: has {len(planes)} pages or channels; choose one with --channel 0..{len(planes) - 1}")
    if not 0 <= (channel or 0) < len(planes):
        raise InputError(f"{name}: --channel {channel} is not among its channels 0..{len(planes) - 1}")
    return to_uint8(planes[channel or 0], name)


def read_rgb(source: Path | Image.Image, channel: int | None = None, z: Plane = None) -> np.ndarray:
    return flatten(read_pixels(source, channel, z))


def flatten(pixels: np.ndarray) -> np.ndarray:
    """Drop alpha by showing the picture on white, as viewers do."""
    if pixels.shape[2] == 4:
        white = Image.new("RGBA", pixels.shape[1::-1], "white")
        pixels = np.asarray(Image.alpha_composite(white, Image.fromarray(pixels)))[..., :3]
    return np.require(pixels, requirements=["C", "W"])


def to_uint8(pixels: np.ndarray, name: str) -> np.ndarray:
    """Any grey, RGB or RGBA array as (H, W, 3 or 4) uint8. Deeper data is scaled so that its brightest is white."""
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size or pixels.dtype.kind not in "buif":
        raise InputError(f"{name}: expected numbers of shape (H, W) or (H, W, 3), not {pixels.dtype} {pixels.shape}")
    _check_size(name, *pixels.shape[:2])
    colors = 3 if pixels.shape[2] >= 3 else 1
    planes = [pixels[..., :colors], pixels[..., colors:]]
    if pixels.dtype != np.uint8:
        planes = [_stretch(plane) for plane in planes]
    return np.dstack([np.repeat(planes[0], 3 // colors, axis=2), planes[1]])


def _stretch(values: np.ndarray) -> np.ndarray:
    values = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    low, high = values.min(initial=0), values.max(initial=0)
    # A few hot pixels must not push everything else into the lowest grey levels.
    usual = np.percentile(values[::3, ::3], 99.9) if values.size else high
    if usual - np.median(values[::9, ::9] if values.size else 0) > 0 and high - low > 4 * (usual - low):
        high = low + 2 * (usual - low)
    values -= low
    values *= 255 / ((high - low) or 1)
    return values.round().clip(0, 255).astype(np.uint8)


def _check_size(name: str, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(f"{name}: {width}x{height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels")


def _pillow_planes(image: Image.Image, name: str) -> list[np.ndarray]:
    _check_size(name, image.height, image.width)
    filename = getattr(image, "filename", "")
    if image.format == "PNG" and filename and any(";16" in str(tile.args) for tile in getattr(image, "tile", ())):
        import imagecodecs  # Pillow keeps only the high byte of 16-bit colour, which blackens 12-bit data

        return [_orient(imagecodecs.png_decode(Path(filename).read_bytes()), image.getexif().get(274, 1))]
    frames = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)  # a phone's MPO adds only previews
    planes, position = [], image.tell()
    for frame in range(frames):
        if frames > 1:
            image.seek(frame)
        upright = ImageOps.exif_transpose(image)
        deep = upright.mode.startswith(("I", "F"))
        planes.append(
            np.asarray(upright if deep else upright.convert("RGBA" if image.has_transparency_data else "RGB"))
        )
    if frames > 1:
        image.seek(position)
    return planes


def _tiff_planes(path: Path) -> list[np.ndarray]:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        _check_size(str(path), page.imagelength, page.imagewidth)
        if page.photometric not in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB):
            with Image.open(io.BytesIO(path.read_bytes())) as opened:  # palette, CMYK and the like need conversion
                return _pillow_planes(opened, str(path))
        has_alpha = bool(page.extrasamples) and page.extrasamples[0] != 0 and page.samplesperpixel in (2, 4)
        is_picture = has_alpha or (page.photometric == tifffile.PHOTOMETRIC.RGB and page.samplesperpixel == 3)
        planes: list[np.ndarray] = []
        for series in tiff.series:
            if series.keyframe.is_reduced:
                continue
            inner = "YXS" if is_picture and "S" in series.axes else "YX"
            pixels = np.moveaxis(series.asarray(), [series.axes.index(axis) for axis in inner], range(-len(inner), 0))
            planes += list(pixels.reshape(-1, *pixels.shape[-len(inner) :]))
        return [_orient(plane, page.tags.valueof(274, 1)) for plane in planes]


def _orient(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation to an array that Pillow cannot hold."""
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
