"""What a dataset looks like. docs/recipes.md explains every key.

A pair is a range that a value is drawn from, a table of names holds relative weights, and a `Share` is a probability.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import tomli_w
from msgspec import Meta, field, structs, to_builtins

from synthgen.common.errors import InputError
from synthgen.common.settings import Section, assign, override, read_toml
from synthgen.sources.settings import Cutouts

MAX_OBJECTS = 5000
BUILT_IN = Path(__file__).parents[1] / "recipes"

Share = Annotated[float, Meta(ge=0, le=1)]
Weight = Annotated[float, Meta(ge=0, le=1e6)]
Fractions = tuple[Share, Share]
_Scale = Annotated[float, Meta(ge=0.002, le=1)]
_Few = Annotated[int, Meta(ge=0, le=100)]
_Several = Annotated[int, Meta(ge=1, le=32)]
_Count = Annotated[int, Meta(ge=0, le=MAX_OBJECTS)]
_Amount = Annotated[float, Meta(ge=0, le=32)]
_Ratio = Annotated[float, Meta(ge=1, le=30)]
_Factor = Annotated[float, Meta(ge=0.05, le=20)]
_Gap = Annotated[float, Meta(ge=-0.8, le=10)]

Source = Literal["shapes", "bank", "cutouts"]
Shape = Literal["line", "triangle", "rectangle", "diamond", "pentagon", "hexagon", "ellipse"]
_CompactSilhouette = Literal[
    "ball", "blob", "bean", "drop", "box", "rod", "star", "ring", "stone",
    "fruit", "bottle", "cylinder", "pair", "watch", "animal", "bird", "figure", "car",
]  # fmt: skip
Silhouette = Literal[
    _CompactSilhouette,
    "needle", "plate", "worm", "arc", "screw", "nut", "leaf", "amoeba", "crown", "cross", "bug", "compound"
]  # fmt: skip
_PaintedPart = Literal["border", "core", "spots", "stripes", "rings", "glyph", "picture", "blush", "photo", "studs"]
Part = Literal[_PaintedPart, "shade", "speckle", "chrome", "slit", "band", "patches"]
Material = Literal["plastic", "wood", "stone", "fabric", "metal", "paper", "marble", "leather", "grass"]
Pattern = Literal[
    "square", "hex", "brick", "rows", "rings", "poisson", "poisson-disc", "clusters", "pack", "pile", "stack"
]
Backdrop = Literal["flat", "material", "blurred", "photo", "clouds", "blocks"]
Palette = Literal["rgb", "natural", "dark", "pale", "bright", "stain", "dye", "grey", "foliage"]
Blend = Literal["over", "glow", "stain"]


def _even(names: Any) -> Any:
    return field(default_factory=lambda: dict.fromkeys(names.__args__, 1.0))


def _only(*names: str) -> Any:
    return field(default_factory=lambda: dict.fromkeys(names, 1.0))


class Objects(Section, frozen=True):
    sources: dict[Source, Weight] = _only("shapes")
    shapes: dict[Shape, Weight] = _even(Shape)
    silhouettes: dict[Silhouette, Weight] = _even(_CompactSilhouette)
    palettes: dict[Palette, Weight] = _only("rgb")
    kinds: tuple[_Several, _Several] = (2, 4)
    scale: tuple[_Scale, _Scale] = (0.05, 0.2)
    scale_limits: tuple[_Scale, _Scale] = (0.002, 1.0)
    size_jitter: Fractions = (0.0, 0.0)
    size_ratio: tuple[_Ratio, _Ratio] = (1.0, 1.0)
    stretch_jitter: Fractions = (0.0, 0.0)
    color_jitter: Fractions = (0.0, 0.0)
    multicolor: Share = 0.0
    variants: tuple[_Several, _Several] = (1, 1)
    deform: Fractions = (0.0, 0.0)
    siblings: Share = 0.0
    spin: Share = 0.5
    upright: Share = 0.0
    wobble: tuple[_Amount, _Amount] = (0.0, 3.0)
    parts: dict[Part, Weight] = _even(_PaintedPart)
    part_count: tuple[_Few, _Few] = (0, 0)
    lookalike: Share = 0.0
    twin: Share = 0.0
    minority: Share = 0.0
    distractors: tuple[_Few, _Few] = (0, 0)
    clutter: tuple[_Few, _Few] = (0, 0)
    decoys: tuple[_Few, _Few] = (0, 0)
    zoom: tuple[_Amount, _Amount] = (0.0, 0.0)


class Layout(Section, frozen=True):
    patterns: dict[Pattern, Weight] = _only("square", "hex", "brick", "rows", "rings", "poisson")
    count: tuple[_Count, _Count] = (24, 60)
    gap: tuple[_Gap, _Gap] = (0.1, 0.5)
    jitter: Fractions = (0.0, 0.04)
    overlap: Fractions = (0.0, 0.2)
    missing: Fractions = (0.0, 0.0)
    fill: Share = 0.0
    mixed: Share = 0.3
    confined: Share = 0.0
    tray: Share = 0.0


class Look(Section, frozen=True):
    materials: dict[Material, Weight] = _even(Material)
    texture: Fractions = (0.1, 0.4)
    relief: Fractions = (0.4, 1.0)
    bevel: Fractions = (0.15, 1.0)
    gloss: Fractions = (0.0, 1.0)
    shadow: Fractions = (0.25, 0.6)
    opacity: Fractions = (1.0, 1.0)
    softness: Fractions = (0.0, 0.0)
    blend: Blend = "over"
    membrane: Fractions = (0.0, 0.0)
    fading: Fractions = (0.0, 0.0)
    defocus: Share = 0.0
    halo: Share = 0.0
    ambient: Fractions = (0.0, 0.0)
    feather: tuple[_Amount, _Amount] = (0.0, 0.0)


class Scenery(Section, frozen=True):
    surround: Share = 0.0
    silhouettes: dict[Silhouette, Weight] = _only("leaf")
    scale: tuple[_Factor, _Factor] = (0.5, 2.0)
    cover: tuple[_Factor, _Factor] = (1.0, 3.0)
    in_front: Fractions = (0.0, 0.15)
    regular: Share = 0.0
    camouflage: Share = 0.5
    hosts: Share = 0.0
    host_scale: tuple[_Ratio, _Ratio] = (1.8, 4.0)
    rim: Share = 0.0
    dust: Share = 0.0
    marks: tuple[_Few, _Few] = (0, 0)


class Background(Section, frozen=True):
    kinds: dict[Backdrop, Weight] = _only("material")
    palettes: dict[Palette, Weight] = _only("natural")
    contrast: Fractions = (0.1, 0.4)
    camouflage: Share = 0.0


class Camera(Section, frozen=True):
    blur: tuple[_Amount, _Amount] = (0.4, 0.8)
    noise: tuple[_Amount, _Amount] = (0.5, 3.0)
    vignette: Fractions = (0.0, 0.25)
    uneven_light: Fractions = (0.0, 0.08)
    perspective: Fractions = (0.0, 0.1)
    cast: Fractions = (0.0, 0.0)


class Style(Section, frozen=True):
    """Everything that decides how one image looks."""

    objects: Objects = field(default_factory=Objects)
    layout: Layout = field(default_factory=Layout)
    look: Look = field(default_factory=Look)
    scenery: Scenery = field(default_factory=Scenery)
    background: Background = field(default_factory=Background)
    camera: Camera = field(default_factory=Camera)


class WeightedStyle(Style, frozen=True):
    weight: Weight = 1.0


class Recipe(Style, frozen=True):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*\Z")] = "custom"
    size: Annotated[int, Meta(ge=32, le=8192)] = 512
    lossless: bool = False
    jpeg_quality: Annotated[int, Meta(ge=1, le=100)] = 90
    amodal_masks: bool = False
    cutouts: Cutouts = field(default_factory=Cutouts)
    styles: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def image_extension(self) -> str:
        return "png" if self.lossless else "jpg"

    def resolved_styles(self) -> list[WeightedStyle]:
        """Each named style laid over the recipe's own sections; those alone if there is none."""
        base = WeightedStyle(**{item.name: getattr(self, item.name) for item in structs.fields(Style)})
        styles = [override(base, changes, f"styles.{name}") for name, changes in self.styles.items()] or [base]
        if not any(style.weight for style in styles):
            raise InputError("styles: at least one needs a weight above 0")
        if any(0 == style.objects.zoom[0] < style.objects.zoom[1] for style in styles):
            raise InputError("objects.zoom: must be 0, or a range above 0")
        return styles


def load_recipe(base: str = "inshape", file: str | Path | None = None, overrides: Iterable[str] = ()) -> Recipe:
    """The built-in recipe `base`, or the one that the TOML `file` extends; then that file; then `KEY=VALUE`s."""
    changes = {} if file is None else read_toml(Path(file))
    changes.pop("published", None)  # describes one build of the recipe; it does not shape samples
    base, names = changes.pop("extends", base), sorted(path.stem for path in BUILT_IN.glob("*.toml"))
    if base not in names:
        raise InputError(
            f"{f'{file}: extends ' * bool(file)}{base}: not a built-in recipe; choose from {', '.join(names)}"
        )
    recipe = override(Recipe(), read_toml(BUILT_IN / f"{base}.toml"), base)
    recipe = assign(override(recipe, changes, str(file)), overrides)
    recipe.resolved_styles()
    return recipe


def recipe_toml(recipe: Recipe) -> str:
    """Every key of a recipe, as a file that gives the same samples over either built-in recipe."""
    return tomli_w.dumps(to_builtins(recipe))
