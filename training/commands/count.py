"""`repeats count`."""

import json
from pathlib import Path
from typing import Any

import click

from synthgen.common import console
from synthgen.common.errors import InputError
from training import require_torch
from training.commands import options
from training.commands.options import PATH


@click.command()
@click.argument("inputs", metavar="IMAGE_OR_FOLDER...", nargs=-1, required=True, type=PATH)
@options.boxes
@click.option("--exemplar-image", type=PATH, help="The picture that the boxes are drawn on, for all the inputs.")
@click.option("--out", type=PATH, help="A folder for overlays, masks, CSV tables and COCO JSON.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.option("--pixel-size", type=options.Number(0, min_open=True), default=1.0, help="A pixel's side, for the CSV.")
@options.granularity
@options.match
@options.channel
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
    from tqdm import tqdm

    from training.common.inputs import parse_boxes
    from training.counter.counting import Counter
    from training.counter.outputs import ResultFolder, gather

    exemplars, pictures = parse_boxes(boxes), gather(list(inputs))
    if exemplars and len(pictures) > 1 and not settings["exemplar_image"]:
        raise InputError("--box: with several pictures, say which one the boxes are drawn on with --exemplar-image")
    results = out and ResultFolder(out, pictures, pixel_size, overwrite)
    counter, failures = Counter(exemplars, **options.given(settings)), 0
    try:
        for path, name in tqdm(pictures.items(), unit="image", leave=False, disable=len(pictures) == 1 or None):
            try:
                found = counter(path)
            except InputError as error:
                failures += 1
                with tqdm.external_write_mode():
                    console.complain(console.explain(error))
                continue
            if results:
                results.add(name, found)
            record = {"image": str(path), "total": found.total, "counts": found.counts}
            line = f"{click.format_filename(path)}: {describe_counts(found.counts)}"
            with tqdm.external_write_mode():
                click.echo(json.dumps(record) if as_json else line)
    finally:
        if results:
            results.close()
    return int(failures > 0)


def describe_counts(counts: dict[str, int]) -> str:
    groups = ", ".join(f"{name}: {number}" for name, number in counts.items())
    return f"{sum(counts.values())} ({groups or 'nothing repeats'})"
