"""What an edited instance shows, beside the pose and colour that its element holds. These are stored in scene.json."""

from typing import Annotated

from msgspec import Meta, Struct

from training.retouching.coloring import Lighting

_Index = Annotated[int, Meta(ge=0)]


class Recolor(Struct, frozen=True, tag="recolor"):
    color: tuple[float, float, float]  # 0-255


class Overlay(Struct, frozen=True, tag="overlay"):
    """An RGBA picture that spans the element's frame."""

    picture: _Index  # into the scene's `pictures`
    light: Lighting  # how this instance's light differs from the picture's


class Look(Struct, frozen=True, omit_defaults=True):
    """With neither a `source` nor a `cutout`, the instance is drawn from its prototype."""

    source: _Index | None = None  # the id of the photographed instance whose pixels it shows
    cutout: Overlay | None = None  # or the picture that has replaced them
    changes: tuple[Recolor | Overlay, ...] = ()  # in the order in which they were made
