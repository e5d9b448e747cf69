"""The `synthgen` command. Heavy imports wait inside the commands, so that --help is instant."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from synthgen.common import console
from synthgen.common.console import ONCE

PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)


@click.group(context_settings=console.CONTEXT)
@click.version_option(package_name="synthgen-vision")
def cli() -> None:
    """Render labelled images of repeated objects as WebDataset shards."""


def _generation_options(name: str, samples: int) -> Callable[[Any], Any]:
    options = [
        click.option("--n", type=COUNT, default=samples, help="Samples in the split."),
        click.option("--out", type=PATH, default=f"datasets/{name}", help="Dataset folder."),
        click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0),
        click.option(
            "--size", type=click.IntRange(32, 8192), help="Image side in pixels.  [default: the recipe's, 512]"
        ),
        click.option("--split", help="[default: train; from a folder that `repeats cut` wrote, also val and test]"),
        click.option("--workers", type=click.IntRange(1, 1024), help="Processes.  [default: all cores]"),
        click.option("--shard-size", type=COUNT, help="Samples in a shard.  [default: 250]"),
        click.option("--recipe", type=PATH, **ONCE, help="A TOML file laid over the built-in recipe."),
        click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change one recipe key."),
        click.option("--backgrounds", type=PATH, **ONCE, help="A folder of your own background photos."),
        click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, which must see --out."),
        click.option("--overwrite", is_flag=True, help="Replace the dataset in --out, all splits."),
    ]

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


@cli.command()
@_generation_options("inshape", 50_000)
def inshape(**options: Any) -> None:
    """Seven shapes in random colours and sizes, aligned or scattered."""
    _generate("inshape", **options)


@cli.command("coco-repeat")
@_generation_options("coco-repeat", 5_000)
@click.option("--coco", metavar="DIR|val2017|train2017", **ONCE, help="A COCO folder, or a split to download once.")
@click.option(
    "--objects", type=PATH, multiple=True, help="A folder of RGBA cut-outs, or one that `repeats cut` or `fit` wrote."
)
def coco_repeat(**options: Any) -> None:
    """One cut-out pasted many times; or, from a folder that `repeats cut` wrote, scenes to train a detector on."""
    _generate("coco-repeat", **options)


def _generate(
    base: str,
    n: int,
    out: Path,
    seed: int,
    size: int | None,
    split: str | None,
    recipe: Path | None,
    overrides: tuple[str, ...],
    backgrounds: Path | None,
    coco: str | Path | None = None,
    objects: tuple[Path, ...] = (),
    **writing: Any,
) -> None:
    from synthgen.plan.recipe import load_recipe
    from synthgen.shards.generator import Generator
    from synthgen.shards.writer import write_splits
    from synthgen.sources.cut_folder import is_cut_folder
    from synthgen.sources.download import SPLITS, download_coco

    start = time.monotonic()
    for_detection = not coco and any(map(is_cut_folder, objects))
    # Photos that the user brings are meant to be seen.
    shown = ["background.kinds=photo"] if backgrounds and not recipe else []
    changes = [*shown, *overrides, *([f"size={size}"] if size else [])]
    settings = load_recipe("detection" if for_detection else base, recipe, changes)
    if coco in SPLITS:
        coco = download_coco(str(coco))
    sizes = {"train" if split is None else split: n}
    if for_detection and split is None and settings.cutouts.holdout:
        sizes |= dict.fromkeys(["val", "test"], max(n // 10, 1))
    samples = {
        Generator(settings, name, seed, coco=coco, objects=objects, backgrounds=backgrounds): count
        for name, count in sizes.items()
    }
    if base == "coco-repeat" and not (coco or objects):
        click.echo("Using the built-in object bank, not COCO; for COCO pass --coco val2017 or --coco DIR.", err=True)
    for source in next(iter(samples)).sources.summaries:
        if skipped := ", ".join(f"{count} {reason}" for reason, count in source.skipped.items()):
            sizes_text = f"{source.cutouts} cut-outs, {source.photos} photos"
            click.echo(f"{source.name}: {sizes_text}; skipped: {skipped}", err=True)
        if source.shared:
            click.echo(
                f"{source.name}: the splits share the cut-outs of {', '.join(source.shared)}, so val and test will "
                "flatter a model. A kind needs three cut-outs to be divided.",
                err=True,
            )
    written = write_splits(samples, out, progress=True, **writing).splits
    amounts = ", ".join(f"{written[name].written} {name}" for name in sizes)
    shards = sum(len(written[name].shards) for name in sizes)
    click.echo(f"{out}: {amounts} samples in {shards} shards ({time.monotonic() - start:.1f} s)")


@cli.command()
@click.argument("folder", metavar="DIR", type=PATH)
def verify(folder: Path) -> int:
    """Check every shard's checksum, and every label against its mask."""
    from synthgen.shards.verify import verify_dataset

    samples, problems = verify_dataset(folder, progress=True)
    for problem in problems:
        console.complain(problem)
    if not problems:
        click.echo(f"{folder}: {samples} samples, all sound")
    return int(bool(problems))


@cli.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--out", type=PATH, help="The PNG to write.  [default: DIR/preview.png]")
@click.option("--split", help="[default: train]")
@click.option("--overwrite", is_flag=True, help="Replace --out if it exists.")
def preview(folder: Path, out: Path | None, split: str | None, overwrite: bool) -> None:
    """Draw a contact sheet of samples and their labels."""
    from synthgen.common.drawing import encode_picture, save_picture
    from synthgen.common.files import require_absent
    from synthgen.common.folders import output_folder
    from synthgen.shards.dataset import Dataset
    from synthgen.shards.folder import DATASET
    from synthgen.shards.preview import choose_samples, draw_preview

    if out:
        require_absent(out, overwrite)
    sheet = draw_preview(choose_samples(Dataset(folder, split)))
    if out:
        save_picture(out, sheet)
    else:
        out = folder / (f"preview-{split}.png" if split else "preview.png")
        with output_folder(folder, DATASET) as dataset:
            dataset.write(out.name, encode_picture(sheet, ".png"))
    click.echo(out)


@cli.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--format", "form", type=click.Choice(["coco", "yolo", "yolo-seg", "yolo-obb"]), required=True)
@click.option("--out", type=PATH, required=True)
@click.option("--polygons", is_flag=True, help="COCO masks as polygons, not as run lengths.")
@click.option("--min-visibility", type=float, default=0.0, help="Label only objects of which this share shows.")
@click.option("--min-size", type=click.IntRange(min=0), default=0, help="Likewise, for a box's longer side in pixels.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier export in --out.")
def export(folder: Path, form: str, out: Path, **options: Any) -> None:
    """Write every split as image files with COCO or YOLO labels."""
    from synthgen.shards.export import export_dataset

    exported = export_dataset(folder, form, out, progress=True, **options)
    if exported.held_out:
        click.echo(f"The dataset has one split, so its last {exported.held_out} images are held out as val.", err=True)
    if exported.unlabelled:
        click.echo(f"{exported.unlabelled} objects are too hidden or too small, and have no label.", err=True)
    click.echo(f"{out}: {exported.images} images")


def main() -> None:
    console.run(cli)
