"""`repeats edit`."""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import click

import training
from synthgen.common.console import ONCE
from synthgen.common.errors import InputError
from training.commands import options
from training.commands.options import PATH, Number


def pair(text: str) -> tuple[float, float]:
    numbers = options.parse_numbers(text)
    if len(numbers) != 2:
        raise ValueError(f"expected two numbers such as 10,-4, not {text!r}")
    return numbers[0], numbers[1]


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
@click.option("--out", type=PATH, required=True, help="The edited picture to write; as .ora or .psd, in layers.")
@click.option("--group", help="Edit this group.  [default: every instance]")
@click.option("--instances", type=ids, metavar="ID,ID", help="Edit these; instances.csv lists the ids.")
@click.option("--like", type=pair, metavar="X,Y", help="Edit the objects that look like the one at this pixel.")
@click.option("--remove", is_flag=True, help="Take them out with their shadows, and continue the ground.")
@click.option("--paint", type=PATH, **ONCE, help="A copy of the photo with paint on an instance: repeat it on all.")
@click.option("--paint-prototype", type=PATH, **ONCE, help="The same from a painted copy of prototypes/N-sharp.png.")
@click.option("--duplicate", type=pair, metavar="DX,DY", help="Add shifted copies; further edits change the copies.")
@click.option("--replace", type=PATH, **ONCE, help="Show this cut-out, a picture with transparency, in their place.")
@click.option("--swap", metavar="GROUP", help="Show a typical instance of this group in their place.")
@click.option("--swap-from", type=PATH, **ONCE, metavar="FIT_DIR", help="Take --swap's group from another fit.")
@click.option("--appearance", type=Number(0, 1), help="The place along the prototype's strip.")
@click.option("--recolor", type=color, metavar="COLOR", help="A name, #rrggbb or R,G,B.")
@click.option("--rotate", type=Number(-3600, 3600), metavar="DEGREES", help="Counter-clockwise.")
@click.option("--scale", type=Number(0.01, 100), metavar="FACTOR")
@click.option("--move", type=pair, metavar="DX,DY")
@click.option("--save", type=PATH, help="Also write the edited scene as a fit folder, to edit further.")
@options.overwrite
def edit(folder: Path, out: Path, save: Path | None, overwrite: bool, **asked: Any) -> None:
    """Change or remove the instances of a fit, in the photo itself, or export them as layers."""
    from synthgen.common.files import require_absent

    require_absent(out, overwrite)
    inputs = [value for value in asked.values() if isinstance(value, Path)]
    for written, given in product(filter(None, (out, save)), [folder, *inputs]):
        if written.exists() and written.resolve().is_relative_to(given.resolve()):
            raise InputError(f"{written}: is or lies in {given}, which is an input; choose another name")
    scene = training.load_scene(folder)
    from training.retouching.layer_files import SUFFIXES

    in_layers = out.suffix.lower() in SUFFIXES
    scene = _apply(scene, in_layers, **asked)
    write = partial(scene.save_layers, out, overwrite) if in_layers else partial(_write_picture, scene, out)
    if save:
        _save_both(scene, write, out, save, overwrite)
    else:
        write()
    layers = f"the ground and {len(scene)} instances in layers; " if in_layers else ""
    click.echo(f"{click.format_filename(out)}: {layers}{len(scene.edited)} instances changed")


def _write_picture(scene: "training.Scene", out: Path) -> None:
    from synthgen.common.drawing import save_picture

    save_picture(out, scene.edited_photo(), scene.profile)


def _save_both(scene: "training.Scene", write: Callable[[], None], out: Path, save: Path, overwrite: bool) -> None:
    """Whatever could refuse the fit comes before the picture is written."""
    from training.scene.storage import encode_fit, fit_folder

    contents = encode_fit(scene)
    if out.resolve() in [(save / name).resolve() for name in contents]:
        raise InputError(f"--out {out}: is a file of the fit that --save writes; choose another name")
    with fit_folder(save, overwrite) as folder:
        folder.require_free(contents)
        folder.stage_all(contents)
        write()
        folder.replace()


def _apply(
    scene: "training.Scene",
    in_layers: bool,
    group: str | None,
    instances: list[int] | None,
    like: tuple[float, float] | None,
    remove: bool,
    swap_from: Path | None,
    **changes: Any,
) -> "training.Scene":
    changes = options.given(changes)
    choices = sum(choice is not None for choice in (group, instances, like))
    if choices > 1:
        raise InputError("--group, --instances and --like: give at most one")
    only_export = in_layers and not (choices or remove or changes)
    if remove == bool(changes) and not only_export:
        raise InputError(
            "give either --remove, or some of --paint, --paint-prototype, --duplicate, --replace, --swap,"
            " --appearance, --recolor, --rotate, --scale, --move"
        )
    if swap_from and "swap" not in changes:
        raise InputError("--swap-from: needs --swap GROUP")
    if "swap" in changes and "replace" in changes:
        raise InputError("--replace and --swap: give at most one")
    which = scene.like(*like) if like else group if instances is None else instances
    chosen = scene.ids[scene.select(which)].tolist()
    if remove:
        return scene.remove(chosen)
    steps: dict[str, Callable[[Any], training.Scene]] = {
        "paint": lambda path: scene.paint(path, which),
        "paint_prototype": lambda path: scene.paint_prototype(path, which),
        "duplicate": lambda shift: scene.duplicate(shift[0], shift[1], chosen),
        "replace": lambda path: scene.replace_with(path, chosen),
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
            if name == "duplicate":
                chosen = scene.ids[len(scene) - len(chosen) :].tolist()
    return scene
