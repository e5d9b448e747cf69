"""`repeats edit`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import training
from synthgen.common.errors import InputError
from training.commands import options
from training.commands.options import PATH, Number


def pair(text: str) -> tuple[float, float]:
    try:
        x, y = map(float, text.strip(" []()").split(","))
    except ValueError:
        raise ValueError(f"expected two numbers such as 10,-4, not {text!r}") from None
    return x, y


def ids(text: str) -> list[int]:
    try:
        return [int(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise ValueError(f"expected ids such as 3,7,12, not {text!r}") from None


def color(text: str) -> tuple[int, ...]:
    from PIL import ImageColor

    return ImageColor.getrgb(f"rgb({text})" if text[:1].isdigit() else text)[:3]


@click.command()
@click.argument("folder", metavar="FIT_DIR", type=PATH)
@click.option("--out", type=PATH, required=True, help="The edited picture to write.")
@click.option("--group", help="Edit this group.  [default: every instance]")
@click.option("--instances", type=ids, metavar="ID,ID", help="Edit these; instances.csv lists the ids.")
@click.option("--like", type=pair, metavar="X,Y", help="Edit the group of the object at this pixel.")
@click.option("--remove", is_flag=True, help="Take them out, and fill in the background.")
@click.option("--duplicate", type=pair, metavar="DX,DY", help="Add shifted copies; further edits change the copies.")
@click.option("--swap", metavar="GROUP", help="Show this group's prototype in their place.")
@click.option("--swap-from", type=PATH, metavar="FIT_DIR", help="Take --swap's prototype from another fit.")
@click.option("--appearance", type=Number(0, 1), help="The place along the prototype's strip.")
@click.option("--recolor", type=color, metavar="COLOR", help="A name, #rrggbb or R,G,B.")
@click.option("--rotate", type=Number(-3600, 3600), metavar="DEGREES", help="Counter-clockwise.")
@click.option("--scale", type=Number(0.01, 100), metavar="FACTOR")
@click.option("--move", type=pair, metavar="DX,DY")
@click.option("--save", type=PATH, help="Also write the edited scene as a fit folder, to edit further.")
@options.overwrite
def edit(folder: Path, out: Path, save: Path | None, overwrite: bool, **asked: Any) -> None:
    """Change or remove the instances of a fit, in the photo itself."""
    from synthgen.common.drawing import save_picture
    from synthgen.common.files import require_absent

    require_absent(out, overwrite)
    for written in filter(None, (out, save)):
        if written.exists() and written.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{written}: is inside the fit, which is an input; choose another name")
    scene = _apply(training.load_scene(folder), **asked)
    if save:
        _save_both(scene, out, save, overwrite)
    else:
        save_picture(out, scene.edited_photo(), scene.profile)
    click.echo(f"{click.format_filename(out)}: {len(scene.edited)} instances changed")


def _save_both(scene: "training.Scene", out: Path, save: Path, overwrite: bool) -> None:
    """Whatever could refuse the fit comes before the picture is written."""
    from synthgen.common.drawing import save_picture
    from training.scene.storage import encode_fit, fit_folder

    contents = encode_fit(scene)
    if out.resolve() in [(save / name).resolve() for name in contents]:
        raise InputError(f"--out {out}: is a file of the fit that --save writes; choose another name")
    with fit_folder(save, overwrite) as folder:
        folder.require_free(contents)
        folder.stage_all(contents)
        save_picture(out, scene.edited_photo(), scene.profile)
        folder.replace()


def _apply(
    scene: "training.Scene",
    group: str | None,
    instances: list[int] | None,
    like: tuple[float, float] | None,
    remove: bool,
    duplicate: tuple[float, float] | None,
    swap_from: Path | None,
    **changes: Any,
) -> "training.Scene":
    changes = options.given(changes)
    if sum(choice is not None for choice in (group, instances, like)) > 1:
        raise InputError("--group, --instances and --like: give at most one")
    if remove == bool(changes or duplicate):
        raise InputError(
            "give either --remove, or some of --duplicate, --swap, --appearance, --recolor, --rotate, --scale, --move"
        )
    if swap_from and "swap" not in changes:
        raise InputError("--swap-from: needs --swap GROUP")
    which = scene.group_at(*like) if like else group if instances is None else instances
    chosen = scene.ids[scene.select(which)].tolist()
    if remove:
        return scene.remove(chosen)
    if duplicate:
        scene = scene.duplicate(*duplicate, chosen)
        chosen = scene.ids[len(scene) - len(chosen) :].tolist()
    steps: dict[str, Callable[[Any], training.Scene]] = {
        "swap": lambda name: scene.swap(name, chosen, training.load_scene(swap_from) if swap_from else None),
        "appearance": lambda value: scene.set_appearance(value, chosen),
        "recolor": lambda rgb: scene.recolor(rgb, chosen),
        "rotate": lambda degrees: scene.rotate(degrees, chosen),
        "scale": lambda factor: scene.scale(factor, chosen),
        "move": lambda shift: scene.move(shift[0], shift[1], chosen),
    }
    for name, step in steps.items():
        if name in changes:
            scene = step(changes[name])
    return scene
