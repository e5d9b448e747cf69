"""Options that several subcommands share."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from synthgen.common.console import ONCE
from synthgen.common.errors import InputError

PATH = click.Path(path_type=Path)
_PRESETS = click.Choice(["quick", "standard", "paper"])


class Number(click.FloatRange):
    """A FloatRange that also refuses nan, which passes every comparison."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def plane(text: str) -> str | int:
    if text.strip().lower() == "max":
        return "max"
    if not text.strip().isdecimal():
        raise ValueError(f"expected max or a plane's number from 0, not {text!r}")
    return int(text)


def parse_numbers(text: str) -> list[float]:
    """Those of a list with commas, which may be in brackets. Anything else gives none."""
    try:
        return [float(word) for word in text.strip(" []()").split(",")]
    except ValueError:
        return []


def parse_boxes(texts: Sequence[str]) -> dict[str, list[list[float]]]:
    """Boxes and clicks by kind, from `[NAME=]X0,Y0,X1,Y1` and `[NAME=]X,Y` texts."""
    from training.common.inputs import UNNAMED

    table: dict[str, list[list[float]]] = {}
    for text in texts:
        name, _, numbers = text.rpartition("=")
        place = parse_numbers(numbers)
        if len(place) not in (2, 4):
            raise InputError(f"--box {text}: expected [NAME=]X0,Y0,X1,Y1, or [NAME=]X,Y for a click")
        table.setdefault(name.strip() or UNNAMED, []).append(place)
    return table


boxes = click.option(
    "--box",
    "boxes",
    multiple=True,
    metavar="[NAME=]X0,Y0[,X1,Y1]",
    help="An example of a kind: its box, or a point in it.",
)
weights = click.option(
    "--weights", type=PATH, **ONCE, help="A run folder or a weights file.  [default: the shipped ones]"
)
channel = click.option("--channel", type=click.IntRange(min=0), help="The page or channel to use, counted from 0.")
z = click.option("--z", type=plane, metavar="max|N", help="Of a Z stack: its maximum, or a plane counted from 0.")
granularity = click.option(
    "--granularity", type=Number(0, 1), help="Groups from 0, coarse, to 1, fine.  [default: 0.5]"
)
sensitivity = click.option(
    "--sensitivity", type=Number(0, 1), help="From 0, few false hits, to 1, few misses.  [default: 0.5]"
)
size = click.option(
    "--size", type=Number(2), help="How many pixels across the objects are.  [default: found in each picture]"
)
match = click.option(
    "--match",
    type=click.Choice(["template", "seeds"]),
    help="Show the exemplars to the detector, or use them as SIMCO's cluster seeds.  [default: template]",
)
preset = click.option("--preset", type=_PRESETS, default="quick")
fit_preset = click.option(
    "--preset",
    type=_PRESETS,
    default="standard",
    help="Settings of --method crops.",
)
overrides = click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change one key of the preset.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace an earlier result in --out.")


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user set, so that each default stands only in the Python call."""
    return {name: value for name, value in options.items() if value is not None}
