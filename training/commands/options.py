"""Options that several subcommands share."""

import math
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)
_PRESETS = click.Choice(["quick", "standard", "paper", "tune"])


class Number(click.FloatRange):
    """A FloatRange that also refuses nan, which passes every comparison."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


boxes = click.option(
    "--box", "boxes", multiple=True, metavar="[NAME=]X0,Y0,X1,Y1", help="An example of a kind, in pixels."
)
weights = click.option("--weights", type=PATH, help="A run folder or a weights file.  [default: the shipped ones]")
channel = click.option("--channel", type=click.IntRange(min=0), help="The page or channel to use, counted from 0.")
granularity = click.option(
    "--granularity", type=Number(0, 1), help="Groups from 0, coarse, to 1, fine.  [default: 0.5]"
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
