"""`repeats calibrate`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from synthgen.common.console import ONCE
from synthgen.common.errors import InputError
from training import require_torch
from training.commands import options
from training.commands.evaluate import print_figures
from training.commands.options import PATH


@click.command()
@click.argument("sets", metavar="LAYOUT=DIR...", nargs=-1, required=True)
@click.option("--out", type=PATH, required=True, **ONCE, help="The weights file to write.")
@click.option("--limit", type=click.IntRange(min=1), default=60, help="The most pictures of each set, evenly spaced.")
@options.weights
@options.overwrite
def calibrate(sets: tuple[str, ...], out: Path, limit: int, weights: Path | None, overwrite: bool) -> None:
    """Fit the counter's calibration on labelled sets, and store it with a copy of the weights.

    LAYOUT is one that `eval --dataset` reads. It prints each set's figures under a calibration fitted without it.
    """
    require_torch()
    from tqdm import tqdm

    from synthgen.common.files import require_absent
    from training.calibrating.calibrate import calibrate as fit_calibration
    from training.evaluation import examples
    from training.networks import checkpoints
    from training.networks.detector import Detector
    from training.networks.loading import load_detector

    require_absent(out, overwrite)
    labelled = []
    for text in sets:
        layout, separator, folder = text.partition("=")
        if not separator:
            raise InputError(f"{text}: expected LAYOUT=DIR, such as coco=data/wild")
        root = Path(folder).expanduser()
        labelled += [replace(one, subset=one.subset or root.name) for one in examples.read(layout, root, limit=limit)]
    if len({example.subset for example in labelled}) < 3:
        raise InputError(f"{sets[0]}: calibrating needs three or more data sets, so that each can be left out in turn")
    path, model = checkpoints.locate(weights, "detector"), load_detector(weights)
    if not isinstance(model, Detector):
        raise InputError(f"{path}: Mask R-CNN's scores are used as they are, so it takes no calibration")

    calibration, report = fit_calibration(model, labelled, partial(tqdm, unit="image", leave=False, disable=None))
    tensors, header = checkpoints.load(path, "detector")
    out.parent.mkdir(parents=True, exist_ok=True)
    checkpoints.save(out, "detector", tensors, header | {"calibration": calibration, "calibrated_on": report})
    print_figures(report)
