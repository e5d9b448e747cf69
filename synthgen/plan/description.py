"""A scene description: what is where, before any pixel is drawn. Lengths are fractions of the image side."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, fields, is_dataclass

import numpy as np

from synthgen.common.draws import Color


@dataclass(frozen=True)
class Kind:
    """One sampled type of object. In its own frame it is `extent` wide and high, the longer side being 1."""

    source: str
    shape: str
    color: Color
    scale: float
    extent: tuple[float, float]
    cutouts: tuple[int, ...]  # one per variant, for source "cutouts"
    variants: int
    deform: float
    parts: tuple[str, ...]
    material: str
    texture: float
    relief: float
    bevel: float
    gloss: float
    opacity: float
    softness: float
    seed: int  # decides the details of outline and parts
    labelled: bool = True
    raised: bool = False  # scenery that stands off the ground and casts shadows, as labelled things do
    size_ratio: float = 1.0  # of its largest instances to its smallest, before jitter
    fading: float = 0.0  # the share of its opacity that the faintest variant loses
    defocus: float = 0.0  # the softness that the most blurred variant gains
    halo: float = 0.0  # strength of a fringe outside the outline: light above 0, dark below
    twin: int = 0  # counts up along kinds that differ only by an inner part, so that each has a name of its own
    feather: float = 0.0  # pixels of blur on its edge alone
    lengths: tuple[float, ...] = ()  # of each variant over `scale`, for a category whose cut-outs keep their true sizes

    @property
    def stands(self) -> bool:
        return self.labelled or self.raised


@dataclass(frozen=True)
class Instances:
    """Parallel arrays, in drawing order from back to front."""

    kind: np.ndarray  # (N,) index into SceneDescription.kinds
    variant: np.ndarray  # (N,)
    center: np.ndarray  # (N, 2) x, y
    matrix: np.ndarray  # (N, 2, 2) from the kind's frame to the image
    rotation: np.ndarray  # (N,) degrees counter-clockwise
    color: np.ndarray  # (N, 3) RGB 0-255
    exposure: np.ndarray  # (N,) below 1 deep in a pile


@dataclass(frozen=True)
class Backdrop:
    kind: str
    color: Color
    material: str
    contrast: float
    photo: int
    seed: int


@dataclass(frozen=True)
class SceneDescription:
    kinds: tuple[Kind, ...]
    instances: Instances
    backdrop: Backdrop
    light: tuple[float, float, float]  # unit vector towards the light; z points at the camera
    shadow: float
    blend: str
    membrane: float
    perspective: float
    blur: float  # pixels
    noise: float  # grey levels
    vignette: float
    uneven_light: float
    seed: int
    ambient: float = 0.0  # how far objects take on the brightness and tint of the ground around them
    cast: float = 0.0  # spread of the camera's white balance; that of its exposure is twice this


_OPTIONAL = {"raised", "size_ratio", "fading", "defocus", "halo", "twin", "feather", "lengths", "ambient", "cast"}


def fingerprint(scenes: Iterable[SceneDescription]) -> str:
    """SHA-256 of scene descriptions, rounded so that it does not depend on the platform's arithmetic."""
    digest = hashlib.sha256()

    def feed(value: object) -> None:
        if is_dataclass(value):
            for field in fields(value):
                # A field that is off is left out, so that adding a feature keeps the fingerprints of scenes without it.
                if field.name not in _OPTIONAL or getattr(value, field.name) != field.default:
                    feed(getattr(value, field.name))
        elif isinstance(value, tuple):
            for item in value:
                feed(item)
        elif isinstance(value, str):
            digest.update(value.encode())
        else:
            digest.update(np.rint(np.asarray(value, float) * 1e4 + 0.123).astype("<i8").tobytes())

    for scene in scenes:
        feed(scene)
    return digest.hexdigest()
