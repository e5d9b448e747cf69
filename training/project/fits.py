"""The fit of a project's picture, and the edits made to it."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from synthgen.common.errors import InputError
from training.annotations.documents import Edit, Fit
from training.fitting.methods import fit
from training.project.results import Results
from training.scene.scene import Scene, load_scene

_VALUES = {"remove": 0, "scale": 1, "rotate": 1, "move": 2, "duplicate": 2, "recolor": 3}  # how many each edit takes


def make_fit(path: Path, results: Results, home: Path) -> Fit:
    tally, sheet = results.tally, results.sheet
    if not tally.total:
        raise InputError(f"{path.name}: has no counted objects to fit")
    labels, counted, masks = tally.labels(), set(tally.counted), {}
    for kind in (kind for kind, number in tally.counts.items() if number):
        kept = np.array([False, *(index in counted and tally.kinds[index] == kind for index in tally.standing)])
        masks[kind] = np.where(kept[labels], labels, 0)
    scene = fit(path, masks=masks, rough=True, channel=sheet.channel, z=sheet.z)
    scene.save(home / "fits" / results.version, overwrite=True)
    return Fit(results.version, tuple(scene.names))


def edited_scene(home: Path, fitted: Fit) -> Scene:
    scene = _load(home / "fits" / fitted.key)
    for edit in fitted.edits:
        scene = _edited(scene, edit)
    return scene


_load = lru_cache(1)(load_scene)


def _edited(scene: Scene, edit: Edit) -> Scene:
    if _VALUES.get(edit.action) != len(edit.values) or not all(abs(value) < 1e6 for value in edit.values):
        raise InputError(f"{edit.action} {list(edit.values)}: is no edit that can be made")
    which: str | list[int] | None = edit.kind
    if edit.at:
        (x, y), (height, width) = edit.at, scene.labels.shape
        if not (0 <= x < width and 0 <= y < height and scene.labels[int(y), int(x)]):
            raise InputError(f"point {x:.0f},{y:.0f}: no instance is there")
        which = [int(scene.ids[scene.labels[int(y), int(x)] - 1])]
    if edit.action == "recolor":
        return scene.recolor(edit.values, which)
    return getattr(scene, edit.action)(*edit.values, which=which)
