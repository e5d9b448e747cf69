"""`repeats teach`."""

from pathlib import Path
from typing import Any

import click

import training
from synthgen.common.console import ONCE
from training.commands import options
from training.commands.options import PATH


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=PATH)
@click.option("--out", type=PATH, required=True, **ONCE, help="A folder for the weights, to give to `count --weights`.")
@options.channel
@options.z
@options.weights
@click.option("--steps", type=click.IntRange(min=1), help="How long to learn.  [default: 70, and 30 for each kind]")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Decides the crops and the held-out pictures.")
@options.overwrite
def teach(sources: tuple[Path, ...], out: Path, **settings: Any) -> None:
    """Teach the counter your kinds of objects, from a few labelled pictures.

    A SOURCE is a folder with COCO or YOLO labels, label pictures or dot maps, a folder checked on the page, or a
    synthgen dataset. Some labels are held out, and tuning that does worse on them is not kept.
    """
    click.echo(str(training.teach(sources, out, **settings)))
    click.echo(f"count with --weights {click.format_filename(out)}")
