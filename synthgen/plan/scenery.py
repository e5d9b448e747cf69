"""Unlabelled things that a counter must learn to pass over: foliage and tissue, hosts, rims and marks."""

import math
from dataclasses import replace

import numpy as np

from synthgen.common import draws
from synthgen.common.draws import Color, Rng
from synthgen.plan import layouts
from synthgen.plan.description import Kind
from synthgen.plan.ground import FOREGROUND, HOSTS, PLACED, UNDERGROWTH
from synthgen.plan.kinds import bank_kind, prop
from synthgen.plan.layouts import Region
from synthgen.plan.recipe import Style
from synthgen.sources.pools import Sources

Prop = tuple[Kind, np.ndarray]  # a kind and its PLACED rows, whose `kind` is not yet set
_MOST_SURROUNDING = 1500  # bounds the time to draw one image
_MOST_IN_FRONT = 0.5  # of the ground covered, or too few objects would show


def sample_scenery(
    rng: Rng, style: Style, sources: Sources, target: Kind, objects: np.ndarray, view: Region
) -> list[Prop]:
    """The scenery around the PLACED `objects`, whose first kind is `target`."""
    settings, props = style.scenery, []
    if draws.chance(rng, settings.surround):
        props.append(_surround(rng, style, sources, target, view))
    if draws.chance(rng, settings.hosts) and len(objects):
        props.append(_hosts(rng, style, sources, target, objects))
    if draws.chance(rng, settings.rim):
        props.append(_rim(rng, style, sources))
    if draws.chance(rng, settings.dust):
        props.append(_dust(rng, style, sources, target))
    if any(settings.marks):
        props += [_mark(rng, style, sources) for _ in range(draws.integer(rng, settings.marks))]
    return props


def _rows(xy: np.ndarray, size: np.ndarray | float, angle: np.ndarray | float, layer: float) -> np.ndarray:
    rows = np.zeros(len(xy), PLACED)
    rows["xy"], rows["size"], rows["angle"], rows["layer"] = xy, np.reshape(size, (-1, 1)), angle, layer
    return rows


def _near(rng: Rng, color: Color) -> Color:
    """A darker or lighter shade, a little off in hue."""
    gain = draws.uniform(rng, (0.45, 1.15)) * np.exp(rng.normal(0, 0.12, 3))
    red, green, blue = np.multiply(color, gain).clip(0, 255).tolist()
    return red, green, blue


def _surround(rng: Rng, style: Style, sources: Sources, target: Kind, view: Region) -> Prop:
    """Many copies of another shape, which fill the ground or patches of it."""
    settings = style.scenery
    others = {shape: weight for shape, weight in settings.silhouettes.items() if weight and shape != target.shape}
    kind = bank_kind(rng, style, sources, draws.pick(rng, others or settings.silhouettes))
    scale = min(target.scale * draws.log_uniform(rng, settings.scale), 1.0)
    kind = replace(kind, scale=scale, labelled=False, raised=True, gloss=kind.gloss / 2)
    if rng.random() < settings.camouflage:
        kind = replace(kind, color=_near(rng, target.color))
    sides = np.multiply(kind.extent, scale)
    if rng.random() < settings.regular:
        angle = draws.uniform(rng, (0, 360)) if rng.random() < 0.5 else rng.normal(0, 3)
        pattern = draws.pick(rng, {"rows": 1, "brick": 2, "square": 1, "hex": 1})
        pitch = sides * draws.uniform(rng, (0.85, 1.15))
        xy = layouts.aligned(rng, pattern, view, pitch, angle, _MOST_SURROUNDING)
        xy += rng.normal(0, 0.05 * pitch.min(), xy.shape)
        return kind, _rows(xy, scale * np.exp(rng.normal(0, 0.05, len(xy))), angle, UNDERGROWTH)
    cover = draws.log_uniform(rng, settings.cover)
    count = min(math.ceil(cover * view.area / (0.6 * sides.prod())), _MOST_SURROUNDING)
    xy = layouts.scattered(rng, draws.pick(rng, {"poisson": 2, "clusters": 1}), view, 2 * scale, count)[:count]
    rows = _rows(xy, scale * np.exp(rng.normal(0, 0.25, count)), rng.uniform(0, 360, count), UNDERGROWTH)
    in_front = min(draws.uniform(rng, settings.in_front), _MOST_IN_FRONT / cover)
    rows["layer"][rng.random(count) < in_front] = FOREGROUND
    return kind, rows


def _hosts(rng: Rng, style: Style, sources: Sources, target: Kind, objects: np.ndarray) -> Prop:
    """A larger body around most objects, as a cell lies around its nucleus."""
    shape = draws.pick(rng, {"ball": 3, "blob": 3, "amoeba": 1, "box": 1, "stone": 1})
    factor = draws.log_uniform(rng, style.scenery.host_scale)
    kind = bank_kind(rng, style, sources, shape)
    parts = tuple(draws.pick(rng, {"border": 2, "shade": 2, "speckle": 1}) for _ in range(2))
    kind = replace(kind, scale=min(target.scale * factor, 1.0), parts=parts, labelled=False, raised=True)
    if rng.random() < 0.5:
        red, green, blue = (np.add(_near(rng, target.color), 255) / 2).tolist()
        kind = replace(kind, color=(red, green, blue))
    guests = objects[rng.random(len(objects)) < draws.uniform(rng, (0.6, 1.2))]
    off_center = rng.normal(0, 0.1 * (factor - 1) * target.scale * rng.random(), guests["xy"].shape)
    sizes = kind.scale * np.exp(rng.normal(0, 0.1, len(guests)))
    return kind, _rows(guests["xy"] + off_center, sizes, guests["angle"], HOSTS)


def _rim(rng: Rng, style: Style, sources: Sources) -> Prop:
    """The wall of a dish or a well, which may run partly out of the image."""
    kind = prop(rng, style, sources, "rim", 1.0, (1.0, 1.0))
    kind = replace(kind, parts=("chrome",), deform=0.0, halo=0.0, opacity=draws.uniform(rng, (0.3, 1.0)))
    diameter = draws.log_uniform(rng, (0.8, 3.0))
    return kind, _rows(0.5 + rng.normal(0, 0.2 * diameter, (1, 2)), diameter, 0.0, FOREGROUND)


def _dust(rng: Rng, style: Style, sources: Sources, target: Kind) -> Prop:
    """Specks and crumbs, far smaller than the objects."""
    kind = bank_kind(rng, style, sources, draws.pick(rng, {"stone": 2, "blob": 2, "worm": 1, "amoeba": 1}))
    kind = replace(kind, scale=target.scale * draws.uniform(rng, (0.08, 0.25)), parts=(), labelled=False)
    if rng.random() < 0.5:
        kind = replace(kind, color=_near(rng, target.color))
    count = draws.log_integer(rng, (5, 120))
    sizes = kind.scale * np.exp(rng.normal(0, 0.35, count))
    return kind, _rows(rng.random((count, 2)), sizes, rng.uniform(0, 360, count), UNDERGROWTH)


def _mark(rng: Rng, style: Style, sources: Sources) -> Prop:
    """A pen stroke, a line of writing or a scale bar, over the picture."""
    shape = draws.pick(rng, {"stroke": 2, "text": 2, "rectangle": 1})
    extent = {"stroke": (1.0, draws.uniform(rng, (0.3, 1.0))), "text": (1.0, 0.2), "rectangle": (1.0, 0.07)}[shape]
    scale = draws.log_uniform(rng, (0.12, 0.7 if shape == "text" else 0.4))
    ink = draws.color(rng, draws.pick(rng, {"dark": 3, "pale": 2, "dye": 1}))
    kind = prop(rng, style, sources, shape, scale, extent)
    kind = replace(kind, color=ink, parts=(), relief=0.0, gloss=0.0, texture=0.0, softness=0.0, deform=0.0, halo=0.0)
    angle = 0.0 if shape == "rectangle" or rng.random() < 0.5 else draws.uniform(rng, (0, 360))
    return kind, _rows(rng.random((1, 2)), scale, angle, FOREGROUND)
