"""The options that say what to measure, where, and in which forms to export it."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from synthgen.common.console import ONCE
from synthgen.common.errors import InputError
from training.commands.options import PATH, Number, parse_numbers

if TYPE_CHECKING:
    from training.measuring.regions import Named

EXPORTS = ("labels", "imagej", "geojson", "cvat", "label-studio", "coco-results")
MEASURER_KEYWORDS = ("pixel_size", "unit", "regions", "min_area", "max_area", "exclude_edge")


def _forms(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    named = {word for text in texts for word in text.lower().replace(",", " ").split()}
    if unknown := named - set(EXPORTS):
        raise click.BadParameter(f"{min(unknown)!r} is not one of {', '.join(EXPORTS)}")
    return [form for form in EXPORTS if form in named]


def parse_region(text: str) -> "Named":
    """From `[NAME=]` and then numbers or a file. A file's own name may hold an `=` too."""
    from training.measuring.regions import Named

    name, source = text.split("=", 1) if "=" in text and not Path(text).is_file() else ("", text)
    if Path(source).is_file():
        return Named(name.strip(), Path(source))
    numbers = parse_numbers(source)
    if len(numbers) not in (3, 4):
        raise InputError(f"--region {text}: is no file, and not X0,Y0,X1,Y1 or X,Y,RADIUS")
    return Named(name.strip(), numbers)


_OPTIONS = [
    click.option(
        "--region",
        "regions",
        multiple=True,
        metavar="[NAME=]X0,Y0,X1,Y1 | X,Y,RADIUS | FILE",
        help="Count only here. In pixels; a FILE is a mask picture, an ImageJ ROI or GeoJSON.",
    ),
    click.option("--pixel-size", type=Number(1e-12, 1e12), help="A pixel's side.  [default: the TIFF's own, else 1]"),
    click.option("--unit", metavar="NAME", help="That of --pixel-size, or the one to convert calibrations to, as um."),
    click.option("--min-area", type=Number(0), help="Leave out smaller objects; in the unit of the tables."),
    click.option("--max-area", type=Number(0), help="Leave out larger objects."),
    click.option("--exclude-edge", is_flag=True, help="Leave out objects that touch the picture's edge."),
    click.option("--export", multiple=True, callback=_forms, metavar="FORM,...", help=f"Any of {', '.join(EXPORTS)}."),
    click.option("--coco-ids", type=PATH, **ONCE, help="A COCO file of true labels, whose ids coco-results is to use."),
]


def measuring_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
