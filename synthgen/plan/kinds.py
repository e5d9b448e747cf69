"""Sampling the types of object that a scene holds."""

import math
from dataclasses import replace

from synthgen.common import draws
from synthgen.common.draws import Color, Rng
from synthgen.plan.description import Kind
from synthgen.plan.recipe import Style
from synthgen.sources.pools import Sources

NEUTRAL: Color = (128.0, 128.0, 128.0)  # as an instance's colour, leaves a cut-out's pixels as they are
# Width over height.
_ASPECTS = {
    "line": (0.12, 0.18), "triangle": (0.7, 1.15), "rectangle": (0.45, 1.0), "diamond": (0.5, 0.75),
    "pentagon": (1.05, 1.05), "hexagon": (0.866, 0.866), "ellipse": (0.55, 1.0),
    "ball": (0.85, 1.15), "blob": (0.55, 1.4), "bean": (0.45, 0.75), "drop": (0.5, 0.95), "box": (0.5, 2.0),
    "rod": (0.14, 0.5), "star": (0.85, 1.15), "ring": (0.8, 1.25), "stone": (0.65, 1.4), "fruit": (0.7, 1.1),
    "bottle": (0.22, 0.55), "cylinder": (0.4, 1.5), "pair": (1.8, 3.2), "watch": (0.35, 0.7),
    "animal": (1.0, 1.9), "bird": (0.8, 1.9), "figure": (0.35, 0.8), "car": (0.38, 0.55),
    "needle": (1 / 30, 0.25), "plate": (4.0, 30.0), "worm": (0.2, 0.7), "arc": (0.4, 1.0), "screw": (0.15, 0.65),
    "nut": (0.8, 1.15), "leaf": (0.2, 0.7), "amoeba": (0.4, 1.0), "crown": (0.75, 1.25), "cross": (0.35, 1.1),
    "bug": (0.5, 0.95), "compound": (0.4, 1.6),
}  # fmt: skip
# Silhouettes with a narrow bevel.
_FLAT = {
    "box": 0.35,
    "cylinder": 0.3,
    "ring": 0.6,
    "watch": 0.5,
    "car": 0.4,
    "plate": 0.5,
    "nut": 0.5,
    "leaf": 0.6,
}
_SHINE = {"plastic": 1.0, "metal": 1.0, "marble": 0.8, "leather": 0.5, "wood": 0.3}


def sample_kinds(rng: Rng, style: Style, sources: Sources) -> list[Kind]:
    kinds = [sample_kind(rng, style, sources)]
    for _ in range(draws.integer(rng, style.objects.kinds) - 1):
        if draws.chance(rng, style.objects.twin) and kinds[-1].source != "cutouts":
            kinds.append(_twin(rng, kinds[-1]))
            continue
        alike = rng.random() < style.objects.lookalike
        kinds.append(_lookalike(rng, style, kinds[-1]) if alike else unlike(rng, style, sources, kinds))
    return kinds


def unlike(rng: Rng, style: Style, sources: Sources, others: list[Kind]) -> Kind:
    """A kind that uses none of the cut-outs of `others`; a bank object if none is left."""
    taken = {cutout for other in others for cutout in other.cutouts}
    for _ in range(20):
        kind = sample_kind(rng, style, sources)
        if taken.isdisjoint(kind.cutouts):
            return kind
    return sample_kind(rng, style, sources, "bank")


def sample_kind(rng: Rng, style: Style, sources: Sources, source: str | None = None) -> Kind:
    objects, look = style.objects, style.look
    source = source or draws.pick(rng, objects.sources)
    if source == "cutouts" and not sources.cutout_count:
        source = "bank"
    variants = draws.integer(rng, objects.variants)
    material = draws.pick(rng, look.materials)
    shape, extent = _outline(rng, style, source)
    kind = Kind(
        source=source,
        shape=shape,
        color=draws.color(rng, draws.pick(rng, objects.palettes)),
        scale=draws.log_uniform(rng, objects.scale),
        extent=extent,
        cutouts=(),
        variants=variants,
        deform=draws.uniform(rng, objects.deform),
        parts=tuple(draws.pick(rng, objects.parts) for _ in range(draws.integer(rng, objects.part_count))),
        material=material,
        texture=draws.uniform(rng, look.texture),
        relief=draws.uniform(rng, look.relief),
        bevel=1.0 if shape in ("ball", "fruit") else draws.uniform(rng, look.bevel) * _FLAT.get(shape, 1),
        gloss=draws.uniform(rng, look.gloss) * _SHINE.get(material, 0.15),
        opacity=draws.uniform(rng, look.opacity),
        softness=draws.uniform(rng, look.softness),
        seed=draws.seed(rng),
        size_ratio=draws.amount(rng, objects.size_ratio),
        fading=draws.amount(rng, look.fading),
        defocus=draws.uniform(rng, (0.1, 0.6)) if draws.chance(rng, look.defocus) else 0.0,
        halo=draws.uniform(rng, (-0.5, 1.0)) if draws.chance(rng, look.halo) else 0.0,
        feather=draws.amount(rng, look.feather),
    )
    if source != "cutouts":
        return kind
    return with_cutouts(kind, sources.draw_cutouts(rng, variants if rng.random() < objects.siblings else 1), sources)


def with_cutouts(kind: Kind, cutouts: tuple[int, ...], sources: Sources) -> Kind:
    """`kind` with these cut-outs, of one category, as its variants."""
    record = sources.cutout(cutouts[0])
    longer = max(record.width, record.height)
    return replace(
        kind,
        source="cutouts",
        shape=record.category,
        color=NEUTRAL,
        extent=(record.width / longer, record.height / longer),
        cutouts=cutouts,
        variants=len(cutouts),
        relief=0.0,  # a photograph brings its own shading
        gloss=0.0,
    )


def _outline(rng: Rng, style: Style, source: str) -> tuple[str, tuple[float, float]]:
    shape = draws.pick(rng, style.objects.shapes) if source == "shapes" else draws.pick(rng, style.objects.silhouettes)
    return shape, _extent(rng, shape)


def _extent(rng: Rng, shape: str) -> tuple[float, float]:
    aspect = draws.log_uniform(rng, _ASPECTS[shape])
    return min(aspect, 1.0), min(1 / aspect, 1.0)


def bank_kind(rng: Rng, style: Style, sources: Sources, shape: str) -> Kind:
    """A kind of the built-in bank with the silhouette `shape`."""
    return replace(sample_kind(rng, style, sources, "bank"), shape=shape, extent=_extent(rng, shape))


def _twin(rng: Rng, kind: Kind) -> Kind:
    """A kind that differs from `kind` only by one more inner part."""
    marks = {part: 1.0 for part in ("core", "spots", "stripes", "band", "border") if part not in kind.parts}
    return replace(kind, parts=(*kind.parts, draws.pick(rng, marks or {"glyph": 1.0})), twin=kind.twin + 1)


def _lookalike(rng: Rng, style: Style, kind: Kind) -> Kind:
    """A kind that differs from `kind` in exactly one of shape, colour and scale."""
    change = draws.integer(rng, (0, 2))
    if change == 0 and kind.source != "cutouts":
        for _ in range(20):
            shape, extent = _outline(rng, style, kind.source)
            if shape != kind.shape:
                return replace(kind, shape=shape, extent=extent)
    low, high = style.objects.scale
    scales = [scale for scale in (kind.scale * 1.6, kind.scale / 1.6) if low <= scale <= high]
    if change == 1 and scales:
        return replace(kind, scale=scales[0])
    while math.dist(color := draws.color(rng, "rgb"), kind.color) < 100:
        pass
    return replace(kind, color=color)


def prop(rng: Rng, style: Style, sources: Sources, shape: str, scale: float, extent: tuple[float, float]) -> Kind:
    """An unlabelled piece of scenery: a tray, a stick, a scrap."""
    kind = sample_kind(rng, style, sources, "bank")
    kind = replace(kind, size_ratio=1.0)
    return replace(kind, shape=shape, scale=scale, extent=extent, variants=1, bevel=0.1, opacity=1.0, labelled=False)
