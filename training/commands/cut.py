"""`repeats cut`."""

from pathlib import Path

import click

from synthgen.common import console
from synthgen.common.errors import InputError, require_extra
from training import require_torch
from training.commands import options
from training.commands.count import describe_counts
from training.commands.options import PATH


@click.command()
@click.argument("photos", type=PATH)
@click.option("--out", type=PATH, required=True, help="A folder for the cut-outs, backgrounds and contact sheet.")
@options.overwrite
def cut(photos: Path, out: Path, overwrite: bool) -> None:
    """Cut out the objects in photos of a table, for `synthgen coco-repeat --objects`.

    PHOTOS has a subfolder for each kind.
    """
    require_torch()
    require_extra("train", "transformers")
    from training.cutting import folder

    def tell(error: InputError) -> None:
        click.echo(console.explain(error), err=True)

    index = folder.cut(photos, out, overwrite=overwrite, progress=True, on_passed_over=tell)
    doubtful = sum(bool(cutout.doubt) for photo in index.photos for cutout in photo.cutouts)
    click.echo(f"{click.format_filename(out)}: {describe_counts(folder.counts(index))}")
    click.echo(f"Look at {click.format_filename(out / folder.SHEET)} ({doubtful} doubtful), and delete any wrong file.")
