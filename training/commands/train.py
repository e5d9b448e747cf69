"""`repeats train`."""

from pathlib import Path

import click

from synthgen.common.console import ONCE
from synthgen.common.errors import InputError
from training import require_torch
from training.commands import options
from training.commands.options import PATH

_DEFAULT_DATA = {"detector": "datasets/inshape", "decoder": "datasets/coco-repeat"}


@click.command()
@click.argument("kind", metavar="detector|decoder", type=click.Choice(["detector", "decoder"]))
@click.option(
    "--data",
    multiple=True,
    type=PATH,
    help="Dataset folders; they take turns.  [default: datasets/inshape, or datasets/coco-repeat]",
)
@click.option("--out", type=PATH, default="runs/train", help="The run folder.")
@click.option("--weights", "start", metavar="shipped|RUN|FILE", **ONCE, help="Go on from these weights.")
@options.preset
@options.overrides
@options.overwrite
def train(
    kind: str,
    data: tuple[Path, ...],
    out: Path,
    start: str | None,
    preset: str,
    overrides: tuple[str, ...],
    overwrite: bool,
) -> None:
    """Train one model on shards. The same command resumes; it also runs under torchrun."""
    require_torch()
    from synthgen.shards.dataset import Dataset
    from training.config import load_config
    from training.evaluation.job import TRAINERS
    from training.learning import loop
    from training.networks import checkpoints

    config = load_config(preset, overrides)
    datasets = [Dataset(folder) for folder in data or [_DEFAULT_DATA[kind]]]
    origin = checkpoints.locate(None if start == "shipped" else start, kind) if start else None
    if origin and origin.resolve().parent == out.resolve():
        raise InputError(
            f"--out {out}: holds the --weights weights, which training would replace; choose another folder"
        )
    start_header = checkpoints.load(origin, kind)[1] if origin else None
    job = [getattr(config, kind), [dataset.identity for dataset in datasets], start_header]
    leader = loop.rank_and_world()[0] == 0
    with loop.run_folder(out, kind, job, overwrite) as work:
        if preset == "paper":
            from training.evaluation.estimate import estimate_training

            line = estimate_training(config, kind)
            if leader:
                click.echo(line, err=True)
        header = TRAINERS[kind](getattr(config, kind), datasets, work, origin)
    if leader:
        click.echo(f"{out / kind}.safetensors: {header['step']} steps in {header['seconds']:.0f} s")
