"""report.html: one file with a run's figures, loss curves and pictures."""

import io
from collections import defaultdict
from typing import Any, NamedTuple

import jinja2
import numpy as np
from matplotlib.figure import Figure

from synthgen.common.drawing import data_url, encode_picture, shrink_to
from training.counter.result import Count
from training.evaluation.examples import Example
from training.scene.scene import Scene
from training.scene.storage import decomposition, prototype_strip

_SHOWN, _SIDE = 6, 448


class _Entry(NamedTuple):
    caption: str
    pictures: list[str]
    prototypes: list[str]


def _photo(pixels: np.ndarray) -> str:
    return data_url(encode_picture(shrink_to(pixels, _SIDE), ".jpg"), "jpeg")


class Report:
    def __init__(self) -> None:
        self.counts: dict[str, list[_Entry]] = defaultdict(list)
        self.fits: dict[str, list[_Entry]] = defaultdict(list)

    def add_count(self, title: str, example: Example, found: Count) -> None:
        if len(self.counts[title]) < _SHOWN:
            true = " + ".join(str(kind.count) for kind in example.kinds.values()) or 0
            caption = f"{example.name}: found {' + '.join(map(str, found.counts.values())) or 0}, true {true}"
            self.counts[title].append(_Entry(caption, [_photo(found.overlay())], []))

    def add_fit(self, title: str, example: Example, scene: Scene) -> None:
        if len(self.fits[title]) < _SHOWN:
            pictures = [_photo(pixels) for pixels in (scene.photo, scene.render(), decomposition(scene))]
            strips = (prototype_strip(scene, index) for index in range(len(scene.names)))
            prototypes = [data_url(encode_picture(strip, ".png"), "png") for strip in strips]
            self.fits[title].append(_Entry(f"{example.name}: {len(scene)} elements", pictures, prototypes))

    def html(self, results: dict[str, Any]) -> str:
        pages = jinja2.Environment(loader=jinja2.PackageLoader("training.evaluation"), autoescape=True)
        curves = {kind: _plot(kind, run["curve"]) for kind, run in results["training"].items()}
        return pages.get_template("report.html").render(
            results=results, curves=curves, counts=self.counts, fits=self.fits
        )


def _plot(kind: str, curve: list[dict[str, float]]) -> str:
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    for name in sorted({name for point in curve for name in point} - {"step"}):
        axes.plot(*zip(*((point["step"], point[name]) for point in curve if name in point), strict=True), label=name)
    axes.set(title=kind, xlabel="step", ylabel="loss", yscale="log")
    axes.legend()
    content = io.BytesIO()
    figure.savefig(content, format="png")
    return data_url(content.getvalue(), "png")
