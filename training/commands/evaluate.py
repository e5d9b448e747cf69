"""`repeats eval`."""

import json
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from synthgen.common.console import ONCE
from synthgen.common.errors import InputError
from training import require_torch
from training.commands import options
from training.commands.options import PATH

_WITH_BOXES = ("fsc147", "fsc147-pairs", "coco")
_GENERATED = ("inshape", "coco-repeat")


@click.command("eval")
@click.option(
    "--dataset",
    type=click.Choice([*_WITH_BOXES, "cells", "dots", "single-image", "synthgen", *_GENERATED]),
    required=True,
)
@click.option(
    "--root",
    type=PATH,
    **ONCE,
    help="Its folder. inshape and coco-repeat are generated, the latter from this COCO folder.",
)
@click.option(
    "--task",
    type=click.Choice(["count", "threshold", "fit", "ablations"]),
    default="count",
    help="threshold and ablations are the papers' experiments.",
)
@click.option("--split", help="[default: test, where the data set has splits]")
@click.option("--list", "names", type=PATH, help="A text file of the image names to use.")
@click.option("--limit", type=click.IntRange(min=1), help="Use only this many images, evenly spaced.  [generated: 500]")
@click.option("--exemplars/--no-exemplars", default=None, help="[default: for data sets with boxes of their own]")
@click.option("--method", type=click.Choice(["fast", "crops", "average"]), default="fast", help="How --task fit fits.")
@click.option("--lpips/--no-lpips", default=True, help="LPIPS downloads VGG-16 (530 MB) once.")
@click.option("--out", type=PATH, help="A folder for each image's figures and picture.")
@options.granularity
@options.match
@click.option(
    "--descriptor", type=click.Choice(["similarity", "classification"]), help="The head whose features are clustered."
)
@options.weights
@options.fit_preset
@options.overrides
@options.overwrite
def evaluate(
    dataset: str,
    root: Path | None,
    task: str,
    split: str | None,
    names: Path | None,
    limit: int | None,
    exemplars: bool | None,
    method: str,
    lpips: bool,
    out: Path | None,
    match: str | None,
    descriptor: str | None,
    preset: str,
    overrides: tuple[str, ...],
    overwrite: bool,
    **settings: Any,
) -> None:
    """Measure counting or fitting on labelled images, and print the figures as JSON."""
    if task == "ablations" and out is None:
        raise InputError("--task ablations: needs --out, where it keeps finished fits' figures")
    require_torch()
    from tqdm import tqdm

    from synthgen.common.drawing import save_picture
    from synthgen.common.folders import output_folder
    from synthgen.shards.generator import Generator
    from training.config import load_config
    from training.evaluation import examples
    from training.evaluation.folder import EVALUATION, METRICS_FILE

    if dataset in _GENERATED:
        labelled = examples.generated(Generator(dataset, split or "test", coco=root), limit or 500)
    elif root is None:
        raise InputError(f"--root: is needed for --dataset {dataset}")
    else:
        labelled = examples.read(dataset, root, split, names, limit)
    exemplars = dataset in _WITH_BOXES if exemplars is None else exemplars
    settings, crops = options.given(settings), load_config(preset, overrides).crops
    if preset == "paper" and (task == "ablations" or (task, method) == ("fit", "crops")):
        from training.evaluation.ablations import ABLATIONS
        from training.evaluation.estimate import estimate_fits

        fits = len(labelled) * (len(ABLATIONS) if task == "ablations" else 1)
        click.echo(estimate_fits(crops, settings.get("weights"), fits), err=True)
    if task == "ablations":
        assert out is not None
        from training.evaluation.ablations import run_ablations

        data = f"{dataset}, split {split or 'test'}" + (f", in {root.resolve()}" if root else "")
        print_figures(run_ablations(labelled, data, crops, out, lpips, overwrite, **settings))
        return
    with output_folder(out, EVALUATION) if out else nullcontext() as folder:
        if folder:
            folder.require_empty(overwrite)
            folder.require_free([METRICS_FILE, *(f"{example.name}.jpg" for example in labelled)])

        def observe(example: examples.Example, result: Any) -> None:
            if folder:
                picture = result.overlay() if task == "count" else result.render()
                save_picture(folder.stage(f"{example.name}.jpg"), picture)

        shown = tqdm(labelled, unit="image", leave=False, disable=None)
        if task == "count":
            from training.evaluation.counting import evaluate_counter

            settings |= options.given({"match": match, "descriptor": descriptor})
            figures = evaluate_counter(shown, exemplars, observe, **settings)
        elif task == "threshold":
            from training.evaluation.thresholds import evaluate_thresholds

            figures = evaluate_thresholds(shown, settings.get("weights"))
        else:
            from training.evaluation.fitting import evaluate_fits

            figures = evaluate_fits(shown, exemplars, observe, lpips, method=method, crops=crops, **settings)
        if folder:
            folder.stage_all({METRICS_FILE: json.dumps(figures, indent=1).encode()})
            folder.replace()
    print_figures({name: figure for name, figure in figures.items() if name != "rows"})


def print_figures(figures: dict[str, Any]) -> None:
    rounded = json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 4))
    click.echo(json.dumps(rounded, indent=1))
