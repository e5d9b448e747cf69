"""The size of a pixel, as a TIFF states it."""

import math
import re
from typing import TYPE_CHECKING, NamedTuple
from xml.etree import ElementTree

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPageSeries

PIXELS = "px"
_MICROMETRES = {
    "pm": 1e-6,
    "Å": 1e-4,
    "nm": 1e-3,
    "um": 1.0,
    "mm": 1e3,
    "cm": 1e4,
    "inch": 25_400.0,
    "m": 1e6,
    "km": 1e9,
}
_SPELLINGS = {
    "um": r"[uµμ]m|microns?|micromet(er|re)s?",
    "nm": r"nm|nanomet(er|re)s?",
    "mm": r"mm|millimet(er|re)s?",
    "cm": r"cm|centimet(er|re)s?",
    "m": r"m|met(er|re)s?",
    "inch": r"in|inch(es)?",
    PIXELS: r"px|pixels?",
}
_SCREEN_DPI = 72, 96  # what programs write when they know nothing
_FINEST_PRINT = 5.0  # micrometres: 4,800 dpi is just coarser


class PixelSize(NamedTuple):
    width: float = 1.0
    height: float = 1.0
    unit: str = PIXELS

    def to(self, unit: str) -> "PixelSize | None":
        """The same size in another unit; None if the two cannot be compared."""
        if unit == self.unit:
            return self
        if unit not in _MICROMETRES or self.unit not in _MICROMETRES:
            return None
        factor = _MICROMETRES[self.unit] / _MICROMETRES[unit]
        return PixelSize(self.width * factor, self.height * factor, unit)


def standard_unit(name: str) -> str:
    """One spelling for each unit, in ASCII where there is one, since spreadsheets misread µ in a CSV file."""
    name = name.strip()
    return next((unit for unit, pattern in _SPELLINGS.items() if re.fullmatch(pattern, name, re.IGNORECASE)), name)


def stated_pixel_size(tiff: "TiffFile", series: "TiffPageSeries") -> PixelSize | None:
    """From OME's metadata, ImageJ's, or the resolution tags. None if they give nothing, or only a size for printing."""
    for read in (_from_ome, _from_imagej, _from_tags):
        try:
            size = read(tiff, series)
        except (ValueError, TypeError, ElementTree.ParseError):  # the picture itself may still be sound
            continue
        if size and size.unit != PIXELS and all(1e-12 < side < 1e12 for side in size[:2]):
            return None if _is_for_printing(size) else size
    return None


def _from_ome(tiff: "TiffFile", series: "TiffPageSeries") -> PixelSize | None:
    if series.kind != "ome" or not tiff.ome_metadata:
        return None
    images = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image/{*}Pixels")
    stated = images[tiff.series.index(series) if len(images) == len(tiff.series) else 0].attrib
    sides = {}
    for axis in "XY":
        if text := stated.get(f"PhysicalSize{axis}"):
            length = float(text.replace(",", "."))
            sides[axis] = PixelSize(length, length, standard_unit(stated.get(f"PhysicalSize{axis}Unit", "um")))
    return _joined(sides["X"], sides.get("Y", sides["X"])) if "X" in sides else None


def _from_imagej(tiff: "TiffFile", series: "TiffPageSeries") -> PixelSize | None:
    stated = tiff.imagej_metadata or {}
    if not stated.get("unit"):
        return None
    width, height = _tag_sides(series)
    across, down = (_unescaped(str(stated.get(key, stated["unit"]))) for key in ("unit", "yunit"))
    return _joined(PixelSize(width, width, standard_unit(across)), PixelSize(height, height, standard_unit(down)))


def _from_tags(tiff: "TiffFile", series: "TiffPageSeries") -> PixelSize | None:
    """Photo editors fill these tags in too, so they count only where no printer could be meant."""
    unit = {2: "inch", 3: "cm", 4: "mm", 5: "um"}.get(series.keyframe.tags.valueof("ResolutionUnit", 1))
    size = PixelSize(*_tag_sides(series), unit).to("um") if unit else None
    return size if size and size.width <= _FINEST_PRINT else None


def _tag_sides(series: "TiffPageSeries") -> tuple[float, float]:
    """A pixel's width and height. The tags hold fractions of pixels per unit."""
    tags = series.keyframe.tags
    across = tags.valueof("XResolution", (0, 1))
    fractions = across, tags.valueof("YResolution", across)
    width, height = (units / pixels if pixels else math.nan for pixels, units in fractions)
    return width, height


def _unescaped(text: str) -> str:
    r"""ImageJ writes µ as \u00B5."""
    return re.sub(r"\\u([0-9A-Fa-f]{4})", lambda match: chr(int(match[1], 16)), text)


def _joined(across: PixelSize, down: PixelSize) -> PixelSize | None:
    comparable = down.to(across.unit)
    return comparable and across._replace(height=comparable.height)


def _is_for_printing(size: PixelSize) -> bool:
    """ImageJ and Bio-Formats turn a file's dpi into a calibration when they save it again."""
    if (inches := size.to("inch")) is None:
        return False
    dpi = 1 / inches.width
    usual = [*_SCREEN_DPI, round(dpi)] if size.unit == "inch" else _SCREEN_DPI
    return any(math.isclose(dpi, value, rel_tol=2e-4) for value in usual)
