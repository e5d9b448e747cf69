"""Moving many new files into a folder as one step, which a kill can delay but not break.

No file system offers that, so the plan is saved first, and whoever opens the folder next carries out what is left.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from synthgen.common.errors import InputError
from synthgen.common.files import sole_writer, write_atomic

HIDDEN = ".synthgen"  # in every output folder, with a subfolder for each kind of result
_READER_PATIENCE = 30  # seconds that a reader waits for a living writer to end its swap


def swap_in(folder: Path, source: Path, obsolete: list[str], index: list[str]) -> None:
    """Move every file of `source`, which is FOLDER/.synthgen/KIND/NAME, into `folder`, and remove the `obsolete`.

    The `index` files go first and come last, so that other programs never take a mix of old and new for a result.
    """
    affected = [*files_under(source), *obsolete]
    sizes = {name: (folder / name).stat().st_size for name in affected if (folder / name).exists()}
    plan = {"source": source.name, "obsolete": obsolete, "index": index, "sizes": sizes}
    write_atomic(source.with_name("swap.json"), json.dumps(plan), scratch=folder)
    finish_swaps(folder)


def unfinished_swaps(folder: Path) -> list[Path]:
    return sorted((folder / HIDDEN).glob("*/swap.json"))


def settle(folder: Path) -> None:
    """Readers call this first, so that they see one whole result."""
    if unfinished_swaps(folder):
        with sole_writer(folder, _READER_PATIENCE):
            finish_swaps(folder)


def finish_swaps(folder: Path) -> None:
    """For the holder of the folder's lock. Every step may be repeated."""
    for path in unfinished_swaps(folder):
        try:
            plan = json.loads(path.read_bytes())
            source = path.with_name(plan["source"])
            obsolete, index, sizes = plan["obsolete"], set(plan["index"]), plan["sizes"]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path}: is damaged") from None
        if source.resolve().parent != folder.resolve() / HIDDEN / path.parent.name:
            raise InputError(f"{path}: is damaged")
        _carry_out(folder, source, obsolete, index, sizes)
        path.unlink()


def _carry_out(folder: Path, source: Path, obsolete: list[str], index: set[str], sizes: dict[str, int]) -> None:
    def is_as_planned(name: str) -> bool:
        """Since a kill, a user may have put something else under this name."""
        target = folder / name
        return is_inside(folder, name) and (not os.path.lexists(target) or target.stat().st_size == sizes.get(name))

    waiting = sorted(files_under(source), key=index.__contains__)
    for name in waiting:
        if not is_as_planned(name):
            raise InputError(f"{folder / name}: stands where an interrupted command must put a file; move it away")
    removed = [name for name in obsolete if is_as_planned(name)]
    for name in [*index.intersection([*waiting, *removed]), *removed]:
        (folder / name).unlink(missing_ok=True)
    for name in waiting:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).replace(folder / name)
    emptied = {folder / parent for name in removed for parent in Path(name).parents[:-1]}
    remove_empty_folders(sorted(emptied, reverse=True))


def files_under(folder: Path) -> list[str]:
    """Relative names, with `/`."""
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def is_inside(folder: Path, name: str) -> bool:
    """False for a name that leads out of the folder, by `..` or through a link to another folder."""
    return (folder / name).parent.resolve().is_relative_to(folder.resolve())


def remove_empty_folders(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
