"""`repeats fit`."""

from pathlib import Path
from typing import Any

import click

import training
from synthgen.common.errors import InputError
from training.commands import options
from training.commands.count import describe_counts
from training.commands.options import PATH


def _masks(texts: tuple[str, ...]) -> Path | dict[str, Path] | None:
    """From `[NAME=]FILE` texts. Among several, a file without a name gives its own to its kind."""
    files: dict[str, Path] = {}
    for text in texts:
        name, _, file = ("", "", text) if Path(text).is_file() or "=" not in text else text.partition("=")
        if len(texts) == 1 and not name.strip():
            return Path(file)
        name = name.strip() or Path(file).stem
        if name in files:
            raise InputError(f"--masks {text}: the kind {name!r} is given twice; put its objects in one picture")
        files[name] = Path(file)
    return files or None


@click.command()
@click.argument("image", type=PATH)
@options.boxes
@click.option("--masks", multiple=True, metavar="[NAME=]FILE", help="Fit exactly the objects of this label picture.")
@click.option("--rough", is_flag=True, help="The masks' outlines are rough, as a count's are: seek the true ones.")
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
    masks: tuple[str, ...],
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

    settings["masks"] = files = _masks(masks)
    inputs = [image, *(files.values() if isinstance(files, dict) else filter(None, [files]))]
    if any(path.resolve().is_relative_to(out.resolve()) for path in inputs):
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
