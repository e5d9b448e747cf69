"""`repeats count`."""

import inspect
import json
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import click

from synthgen.common import console
from synthgen.common.console import ONCE
from synthgen.common.errors import InputError
from training import require_torch
from training.commands import options
from training.commands.options import PATH


@click.command()
@click.argument("inputs", metavar="IMAGE_OR_FOLDER...", nargs=-1, required=True, type=PATH)
@options.boxes
@click.option(
    "--exemplar-image", type=PATH, **ONCE, help="The picture that the boxes are drawn on, for all the inputs."
)
@click.option("--out", type=PATH, help="A folder for overlays, masks, CSV tables and COCO JSON.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.option("--pixel-size", type=options.Number(1e-12, 1e12), default=1.0, help="A pixel's side, for the CSV.")
@options.granularity
@options.match
@options.channel
@options.z
@options.weights
@options.overwrite
def count(
    inputs: tuple[Path, ...],
    boxes: tuple[str, ...],
    out: Path | None,
    as_json: bool,
    pixel_size: float,
    overwrite: bool,
    **settings: Any,
) -> int:
    """Count the repeated objects of each picture, by kind."""
    require_torch()
    from training.counter.counting import Counter
    from training.counter.outputs import count_folder, gather

    pictures, left_out = gather(list(inputs))
    settings = {"exemplars": options.parse_boxes(boxes), **options.given(settings)}
    if settings["exemplars"] and len(pictures) > 1 and "exemplar_image" not in settings:
        raise InputError("--box: with several pictures, say which one the boxes are drawn on with --exemplar-image")
    counter = Counter(**settings)
    for path in left_out:
        click.echo(f"{click.format_filename(path)}: left out, since its format is not read; save it as TIFF", err=True)
    if not out:
        return _report(pictures, lambda path: counter(path).counts, as_json)
    with count_folder(out, pictures, _decisive(settings) | {"pixel_size": pixel_size}, overwrite) as results:
        return _report(pictures, lambda path: results.counts(path, counter), as_json)


def _decisive(settings: dict[str, Any]) -> dict[str, Any]:
    """Every argument of the `Counter`, given or not, so that a default and its spelling-out are the same settings."""
    from training.counter.counting import Counter
    from training.networks import checkpoints

    arguments = inspect.signature(Counter).bind(**settings)
    arguments.apply_defaults()
    return arguments.arguments | {"weights": checkpoints.locate(settings.get("weights"), "detector")}


def _report(pictures: Collection[Path], counts_of: Callable[[Path], dict[str, int]], as_json: bool) -> int:
    """Print a line for each picture. The exit status is 1 if any could not be counted."""
    from tqdm import tqdm

    status = 0
    for path in tqdm(pictures, unit="image", leave=False, disable=len(pictures) == 1 or None):
        try:
            counts = counts_of(path)
        except InputError as error:
            status = 1
            with tqdm.external_write_mode():
                console.complain(console.explain(error))
            continue
        record = {"image": str(path), "total": sum(counts.values()), "counts": counts}
        with tqdm.external_write_mode():
            click.echo(json.dumps(record) if as_json else f"{click.format_filename(path)}: {describe_counts(counts)}")
    return status


def describe_counts(counts: dict[str, int]) -> str:
    groups = ", ".join(f"{name}: {number}" for name, number in counts.items())
    return f"{sum(counts.values())} ({groups or 'nothing repeats'})"
