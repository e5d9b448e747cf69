"""What the user has decided, about a project and about each picture. Coordinates are pixels from the top left corner.

Corrections are kept as places, so that they also hold for a later count of the same picture.
"""

import hashlib
import json
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

Point = tuple[float, float]
Pixel = tuple[int, int]
Name = Annotated[str, Meta(min_length=1, max_length=200)]
Share = Annotated[float, Meta(ge=0, le=1)]
Index = Annotated[int, Meta(ge=0)]
Color = Annotated[str, Meta(pattern="^#[0-9a-fA-F]{6}$")]
Shape = Literal["box", "circle", "polygon"]
EditAction = Literal["remove", "recolor", "scale", "rotate", "move", "duplicate"]


class Document(msgspec.Struct, frozen=True, omit_defaults=True):
    """Defaults are left out when it is saved, so that a new field changes no `fingerprint`."""


class Outline(Document, frozen=True):
    """One object."""

    kind: Name
    score: float
    box: tuple[int, int, int, int]  # x0, y0, x1, y1
    mask: str  # of the box, as COCO's run lengths
    anchor: Pixel  # the one deepest inside
    center: Point
    size: float  # the diameter of a disc of its area
    rings: list[list[float]]  # x, y, x, y, ... around each piece; simplified, for drawing
    candidate: int = -1  # its index in the search; -1 for one that the user added


class Outlines(Document, frozen=True):
    """What the counter found in a picture."""

    height: int
    width: int
    kinds: list[str]
    objects: list[Outline]
    doubt: str | None = None
    other_sizes: tuple[float, ...] = ()


class Added(Document, frozen=True):
    outline: Outline
    beside: bool = False  # whether it was put on a counted object. If not, it replaces one that is found there later


class Verdict(Document, frozen=True):
    """On the counted object of about this size that covers a pixel."""

    anchor: Pixel
    size: float
    kind: Name | None = None  # None: it is no object


class Corrections(Document, frozen=True):
    added: tuple[Added, ...] = ()
    verdicts: tuple[Verdict, ...] = ()  # a later one overrules an earlier one

    def without_strikes(self) -> "Corrections":
        return Corrections(self.added, tuple(verdict for verdict in self.verdicts if verdict.kind))


class Example(Document, frozen=True):
    kind: Name
    place: tuple[float, ...]  # x, y or x0, y0, x1, y1


class Area(Document, frozen=True):
    """A region: a box by two corners, a circle by its centre and a point of its rim, or a polygon."""

    name: Name
    shape: Shape
    points: tuple[Point, ...]


class Scale(Document, frozen=True):
    pixel_size: float
    unit: str


class SharedExamples(Document, frozen=True):
    """Examples that were marked in one picture, and serve for the others."""

    picture: str
    examples: tuple[Example, ...]
    channel: Index | None = None
    z: Index | Literal["max"] | None = None


class Method(Document, frozen=True):
    """How the pictures without examples of their own are counted."""

    weights: str | None = None  # absolute, or relative to the project's own folder; None for the shipped ones
    weights_sha256: str | None = None
    shared: SharedExamples | None = None


class Edit(Document, frozen=True):
    """Of the instance at a point, or else those of a kind, or else all."""

    action: EditAction
    values: tuple[float, ...] = ()
    kind: str | None = None
    at: Point | None = None


class Fit(Document, frozen=True):
    key: str  # the `Picture.version` that was fitted
    kinds: tuple[str, ...]
    edits: tuple[Edit, ...] = ()


class Sheet(Document, frozen=True):
    """All that was decided about one picture."""

    sha256: str = ""  # of the file. A sheet does not hold for another
    left_out: bool = False
    channel: Index | None = None
    z: Index | Literal["max"] | None = None
    size: Annotated[float, Meta(ge=2, le=1e6)] | None = None
    examples: tuple[Example, ...] = ()
    method: Method | None = None  # set by checking, so that teaching leaves the picture alone; None for the project's
    sensitivity: Share = 0.5
    granularity: Share = 0.5
    corrections: Corrections = Corrections()
    lessons: Corrections = Corrections()  # the corrections as they were when the counter last learnt from them
    renamed: dict[str, Name] = {}  # from the counter's names
    regions: tuple[Area, ...] = ()
    scale: Scale | None = None
    checked: str | None = None  # the key of the outlines that the user checked
    fit: Fit | None = None


class Settings(Document, frozen=True):
    """Of the whole project."""

    method: Method = Method()
    scale: Scale | None = None
    colors: dict[str, Color] = {}  # by kind
    teaching: str | None = None  # what teaching reported of the weights in use


def as_json(value: Any) -> bytes:
    """By the standard library, which also writes the names of files that are not valid Unicode."""
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":"), allow_nan=False).encode()


def fingerprint(*values: Any) -> str:
    return hashlib.sha256(as_json(values)).hexdigest()[:24]
