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
from training.commands.measuring import MEASURER_KEYWORDS, measuring_options, parse_region
from training.commands.options import PATH

_PROGRESS = "{n_fmt} of {total_fmt} pictures |{bar}| {elapsed} so far, {remaining} left"


@click.command()
@click.argument("inputs", metavar="IMAGE_OR_FOLDER...", nargs=-1, required=True, type=PATH)
@options.boxes
@click.option(
    "--exemplar-image", type=PATH, **ONCE, help="The picture that the boxes are drawn on, for all the inputs."
)
@click.option("--out", type=PATH, help="A folder for tables, overlays, masks and a report.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@measuring_options
@options.granularity
@options.sensitivity
@options.size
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
    export: list[str],
    coco_ids: Path | None,
    overwrite: bool,
    **settings: Any,
) -> int:
    """Count the repeated objects of each picture, by kind."""
    if export and not out:
        raise InputError("--export: needs a folder to write to; give --out")
    if coco_ids and "coco-results" not in export:
        raise InputError("--coco-ids: is only for --export coco-results")
    require_torch()
    from training.common.gathering import gather
    from training.counter.counting import Counter
    from training.measuring.measurements import Measurements, Measurer

    measuring = {keyword: settings.pop(keyword) for keyword in MEASURER_KEYWORDS}
    measuring["regions"] = [parse_region(text) for text in measuring["regions"]]
    measurer = Measurer(**measuring)
    region_files = [source for _, source in measuring["regions"] if isinstance(source, Path)]
    pictures, left_out = gather(list(inputs), passed_over=region_files)
    settings = {"exemplars": options.parse_boxes(boxes), **options.given(settings)}
    if settings["exemplars"] and len(pictures) > 1 and "exemplar_image" not in settings:
        raise InputError("--box: with several pictures, say which one the boxes are drawn on with --exemplar-image")
    counter = Counter(**settings)
    settings |= {"channel": counter.channel, "z": counter.z}  # taught weights may have chosen them
    for path in left_out:
        click.echo(f"{click.format_filename(path)}: left out, since its format is not read; save it as TIFF", err=True)

    def measure(path: Path) -> Measurements:
        return measurer(counter(path), path, settings["channel"], settings["z"])

    if not out:
        return _report(
            pictures, lambda path: (measure(path).found if measurer.filters else counter(path)).summary(), as_json
        )
    from training.counter.outputs import count_folder

    decisive = _decisive(settings) | measuring | {"export": export, "coco_ids": coco_ids}
    with count_folder(out, pictures, decisive, overwrite) as results:
        return _report(pictures, lambda path: results.summary(path, measure), as_json)


def _decisive(settings: dict[str, Any]) -> dict[str, Any]:
    """Every argument of the `Counter`, given or not, so that a default and its spelling-out are the same settings."""
    from training.counter.counting import Counter
    from training.networks import checkpoints

    arguments = inspect.signature(Counter).bind(**settings)
    arguments.apply_defaults()
    return arguments.arguments | {"weights": checkpoints.locate(settings.get("weights"), "detector")}


def _report(pictures: Collection[Path], summary_of: Callable[[Path], dict[str, Any]], as_json: bool) -> int:
    """Print a line for each picture. The exit status is 1 if any could not be counted."""
    from tqdm import tqdm

    status = 0
    for path in tqdm(pictures, bar_format=_PROGRESS, leave=False, disable=len(pictures) == 1 or None):
        try:
            summary = summary_of(path)
        except InputError as error:
            status = 1
            with tqdm.external_write_mode():
                console.complain(console.explain(error))
            continue
        with tqdm.external_write_mode():
            if as_json:
                click.echo(json.dumps({"image": str(path)} | summary))
            else:
                _describe(click.format_filename(path), summary)
    return status


def _describe(name: str, summary: dict[str, Any]) -> None:
    """Advice goes to stderr, so that stdout has one line a picture."""
    click.echo(f"{name}: {describe_counts(summary['counts'])}")
    if doubt := summary.get("doubt"):
        click.echo(f"  doubtful: {doubt}", err=True)
    if sizes := summary.get("other_sizes"):
        click.echo("  other things repeat at " + " and at ".join(f"--size {size:g}" for size in sizes), err=True)


def describe_counts(counts: dict[str, int]) -> str:
    groups = ", ".join(f"{name}: {number}" for name, number in counts.items())
    return f"{sum(counts.values())} ({groups or 'nothing repeats'})"
