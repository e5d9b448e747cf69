"""The `repeats` command, which is also `python -m training.run`."""

import atexit
import gc
from pathlib import Path

import click

from synthgen.common import console
from synthgen.common.console import ONCE
from synthgen.common.errors import InputError
from training import require_torch
from training.commands import app, calibrate, count, cut, edit, evaluate, fit, options, teach, train
from training.commands.options import PATH


@click.group(
    commands=[
        count.count,
        teach.teach,
        fit.fit,
        edit.edit,
        cut.cut,
        app.app,
        train.train,
        calibrate.calibrate,
        evaluate.evaluate,
    ],
    invoke_without_command=True,
    context_settings=console.CONTEXT,
)
@click.option("--inshape", type=PATH, **ONCE, help="[default: datasets/inshape, or a small one generated in RUN/data]")
@click.option("--coco-repeat", type=PATH, **ONCE, help="[default: datasets/coco-repeat, likewise]")
@click.option("--counter-mix", type=PATH, **ONCE, help="[default: datasets/counter-mix, likewise]")
@click.option("--out", type=PATH, metavar="RUN", help="[default: runs/PRESET]")
@click.option("--eval", "real_sets", multiple=True, metavar="NAME=DIR", help="Also evaluate on this real data set.")
@options.preset
@options.overrides
@options.overwrite
@click.version_option(package_name="synthgen-vision")
@click.pass_context
def cli(
    context: click.Context,
    out: Path | None,
    real_sets: tuple[str, ...],
    preset: str,
    overrides: tuple[str, ...],
    overwrite: bool,
    **folders: Path | None,
) -> None:
    """Count repeated objects, and take pictures apart into prototypes and instances.

    With no command it does the whole job: trains both models, fits, evaluates, and writes RUN/metrics.json and
    RUN/report.html. The same command resumes an interrupted run.
    """
    if command := context.invoked_subcommand:
        for option in context.command.params:
            if context.get_parameter_source(option.name or "") == click.core.ParameterSource.COMMANDLINE:
                raise InputError(f"{option.opts[0]}: is an option of the whole job; those of `{command}` go after it")
        return
    require_torch()
    from training.config import load_config
    from training.evaluation.job import WholeJob

    config, out = load_config(preset, overrides), out or Path("runs", preset)
    if wrong := [text for text in real_sets if "=" not in text]:
        raise InputError(f"--eval {wrong[0]}: expected NAME=DIR, such as cells=data/cells")
    real = [(name, Path(folder).expanduser()) for name, _, folder in (text.partition("=") for text in real_sets)]
    if preset == "paper":
        from training.evaluation.estimate import estimate_job

        click.echo(estimate_job(config), err=True)
    named = {name.replace("_", "-"): folder for name, folder in folders.items()}
    results = WholeJob(config, out, named, real, lambda line: click.echo(line, err=True)).run(overwrite)
    for name, row in results["count"].items():
        click.echo(
            f"count {name}: MAE {row['mae']:.1f}" + (f", box AP50 {row['box_ap50']:.2f}" if "box_ap50" in row else "")
        )
    for name, row in results["fit"].items():
        click.echo(f"fit {name}: {row['image_psnr']:.1f} dB (a flat colour gives {row['flat_psnr']:.1f})")
    click.echo(out / "report.html")


def main() -> None:
    # Importing torch makes a million lasting objects; collecting among them costs a short command a fifth of its time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    console.run(cli)


if __name__ == "__main__":
    main()
