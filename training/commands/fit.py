"""`repeats fit`."""

from pathlib import Path
from typing import Any

import click

import training
from synthgen.common.errors import InputError
from training.commands import options
from training.commands.count import describe_counts
from training.commands.options import PATH


@click.command()
@click.argument("image", type=PATH)
@options.boxes
@click.option("--method", type=click.Choice(["fast", "crops"]), default="fast", help="crops is the paper's procedure.")
@click.option("--out", type=PATH, required=True, help="The fit folder to write.")
@options.granularity
@options.channel
@options.z
@options.weights
@options.fit_preset
@options.overrides
@options.overwrite
def fit(
    image: Path,
    boxes: tuple[str, ...],
    out: Path,
    preset: str,
    overrides: tuple[str, ...],
    overwrite: bool,
    **settings: Any,
) -> None:
    """Take a picture apart into prototypes and editable instances."""
    training.require_torch()
    from training.config import load_config
    from training.scene.storage import fit_folder, store_fit

    if image.resolve().is_relative_to(out.resolve()):
        raise InputError(f"--out {out}: holds the input, which a result could replace; choose another folder")
    crops = load_config(preset, overrides).crops
    exemplars = options.parse_boxes(boxes)
    with fit_folder(out, overwrite) as folder:
        if preset == "paper" and settings["method"] == "crops":
            from training.evaluation.estimate import estimate_fits

            click.echo(estimate_fits(crops, settings["weights"]), err=True)
        scene = training.fit(image, exemplars, crops=crops, progress=True, **options.given(settings))
        store_fit(scene, folder)
    click.echo(f"{click.format_filename(out)}: {describe_counts(scene.counts)}")
