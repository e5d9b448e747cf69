"""One picture's values as its file stores them, with what they mean."""

from dataclasses import dataclass, replace

import numpy as np

from synthgen.common.errors import InputError, Keyword
from synthgen.common.rasters.calibration import PixelSize

MAX_PIXELS = 150_000_000
_SIDEWAYS = 5, 6, 7, 8  # EXIF orientations


@dataclass(frozen=True)
class Raster:
    values: np.ndarray  # (H, W, bands), in the file's own number type
    color_bands: tuple[int, ...] = (0,)  # the grey band, or the red, green and blue ones; the others are not shown
    alpha_band: int | None = None
    premultiplied: bool = False  # the colours are stored multiplied by alpha
    valid: np.ndarray | None = None  # (H, W) bool: False where the file says that there is no data
    bits: int = 8  # in use, if `values` is uint8
    white_is_zero: bool = False
    palette: np.ndarray | None = None  # (entries, 3) uint8 RGB, which the grey band indexes
    profile: bytes | None = None  # ICC
    pixel_size: PixelSize | None = None  # the file's own calibration

    @classmethod
    def of_array(cls, pixels: np.ndarray, name: str) -> "Raster":
        """From (H, W) grey, or (H, W, 1 to 4): grey, grey and alpha, RGB or RGBA."""
        values = pixels[..., None] if pixels.ndim == 2 else pixels
        if values.ndim != 3 or values.shape[2] > 4 or not values.size or values.dtype.kind not in "buif":
            raise InputError(
                f"{name}: expected numbers of shape (H, W) or (H, W, 3), not {pixels.dtype} {pixels.shape}"
            )
        check_size(name, *values.shape[:2])
        bands = values.shape[2]
        return cls(values, (0, 1, 2) if bands >= 3 else (0,), bands - 1 if bands in (2, 4) else None)

    def band(self, index: int, name: str) -> "Raster":
        """One band alone, as a grey picture. A palette picture has the bands red, green and blue."""
        values = self.values if self.palette is None else self.palette_colors()
        check_choice(name, "channel", index, values.shape[2], "channels")
        if self.palette is None and self.color_bands == (index,):
            return self
        bits = self.bits if self.palette is None else 8
        return Raster(values[..., index, None], valid=self.valid, bits=bits, pixel_size=self.pixel_size)

    def palette_colors(self) -> np.ndarray:
        """(H, W, 3) uint8."""
        assert self.palette is not None
        return self.palette.take(self.values[..., 0], axis=0, mode="clip")

    def oriented(self, orientation: int) -> "Raster":
        """Upright, given an EXIF orientation."""
        valid = None if self.valid is None else _orient(self.valid, orientation)
        size = self.pixel_size
        if size and orientation in _SIDEWAYS:
            size = PixelSize(size.height, size.width, size.unit)
        return replace(self, values=_orient(self.values, orientation), valid=valid, pixel_size=size)


def _orient(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in _SIDEWAYS:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels


def check_size(name: str, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(f"{name}: {width}x{height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels")


def check_choice(name: str, keyword: str, index: int, count: int, noun: str) -> None:
    if not 0 <= index < count:
        raise InputError(f"{name}: ", Keyword(keyword), f" {index} is not among its {noun} 0..{count - 1}")
