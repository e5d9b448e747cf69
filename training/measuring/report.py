"""report.html: a folder's counts, sizes, overlays and settings in one file that needs no other."""

import importlib.metadata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np
from PIL import Image

from synthgen.common.drawing import data_url, encode_picture
from training.measuring.records import Record, Records

# More overlays, or larger ones, make a file that is slow to open and too large to mail.
_MOST_OVERLAYS, _OVERLAY_SIDE = 100, 720
_MOST_HISTOGRAMS, _MOST_BINS = 12, 30


class _Row(NamedTuple):
    name: str
    counts: dict[str, int]
    by_user: int
    doubt: str | None
    score: float  # the objects' mean; 0 if there are none
    pixel: str

    @property
    def total(self) -> int:
        return sum(self.counts.values())


class _Histogram(NamedTuple):
    group: str
    unit: str
    bars: list[int]
    edges: list[float]
    quartiles: list[float]


def render_report(
    records: Records, overlay_of: Callable[[str], Path], settings: Mapping[str, str], not_counted: Sequence[str] = ()
) -> bytes:
    """`overlay_of` gives the file of a picture's overlay by its name. `settings` are shown as they are."""
    rows, totals = [], Counter[str]()
    regions: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(2))
    diameters: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    for record in records():
        rows.append(_row(record))
        totals.update(rows[-1].counts)
        unit = record.pixel_size[2]
        for name, count, area in zip(*(record.regions[key] for key in ("region", "count", "area")), strict=True):
            regions[name, unit] += count, area
        groups, sizes = np.array(record.objects["group"], object), np.array(record.objects["diameter"], np.float32)
        for group in dict.fromkeys(groups):
            diameters[group, unit].append(sizes[groups == group])

    doubtful = sorted(rows, key=lambda row: (not row.doubt, row.score))[:_MOST_OVERLAYS]
    histograms = [_histogram(group, unit, np.concatenate(parts)) for (group, unit), parts in diameters.items()]
    pages = jinja2.Environment(loader=jinja2.PackageLoader("training.measuring"), autoescape=True, trim_blocks=True)
    pages.filters |= {"figure": _figure, "unit": _unit}
    page = pages.get_template("report.html").render(
        rows=rows,
        totals=dict(totals.most_common()),
        regions=regions,
        overlays=[(row, _thumbnail(overlay_of(row.name))) for row in doubtful],
        histograms=sorted(histograms, key=lambda histogram: -sum(histogram.bars))[:_MOST_HISTOGRAMS],
        version=importlib.metadata.version("synthgen-vision"),
        settings=settings,
        not_counted=not_counted,
    )
    return page.encode(errors="replace")


def _row(record: Record) -> _Row:
    width, height, unit = record.pixel_size
    sides = f"{width:.5g}" if width == height else f"{width:.5g} x {height:.5g}"
    counts = dict(Counter(record.objects["group"]))
    pixel = "not calibrated" if unit == "px" else f"{sides} {_unit(unit)}"
    score = float(np.mean(record.objects["score"] or 0))
    return _Row(record.name, counts, sum(record.objects["by_user"]), record.doubt, score, pixel)


def _histogram(group: str, unit: str, diameters: np.ndarray) -> _Histogram:
    middle = float(np.median(diameters))
    span = min(float(diameters.min()), 0.9 * middle), max(float(diameters.max()), 1.1 * middle)
    bars, edges = np.histogram(diameters.astype(float), int(np.clip(2 * np.sqrt(len(diameters)), 5, _MOST_BINS)), span)
    return _Histogram(group, unit, bars.tolist(), edges.tolist(), np.percentile(diameters, [25, 50, 75]).tolist())


def _thumbnail(overlay: Path) -> str | None:
    """None if the user has removed or spoilt the file."""
    try:
        with Image.open(overlay) as picture:
            picture.thumbnail((_OVERLAY_SIDE, _OVERLAY_SIDE))
            return data_url(encode_picture(np.asarray(picture.convert("RGB")), ".jpg", quality=80), "jpeg")
    except (OSError, Image.DecompressionBombError):
        return None


def _figure(number: float) -> str:
    """Three digits, but all of a large number's."""
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def _unit(unit: str) -> str:
    return "µm" if unit == "um" else unit
