"""The part of a recipe that says which real pixels may be used."""

from typing import Annotated, Literal

from msgspec import Meta

from synthgen.common.settings import Section


class Cutouts(Section, frozen=True):
    licenses: Literal["any", "commercial"] = "any"
    images: tuple[str, ...] = ()
    min_area: Annotated[int, Meta(ge=1)] = 1024
    holdout: bool = True
