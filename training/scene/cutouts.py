"""A fit's `objects/`: the real pixels of its instances, in a folder for each kind."""

import math
import re

import numpy as np

from training.scene.composition import Composition

_MOST = 200  # of one kind; more add little variety to a dataset, and time to every fit
_LONGEST_NAME = 60  # characters, so that any of them fit in a file system's 255 bytes
_FORBIDDEN = re.compile(r'[\x00-\x1f\ud800-\udfff<>:"/\\|?*]|^[. ]|[. ]$')
_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def cutouts(scene: Composition) -> dict[str, np.ndarray]:
    """(h, w, 4) uint8 by `KIND/ID.png`: the instances that the photo shows whole, unless they have been removed.

    A kind with no such instance gets its most typical one, completed.
    """
    originals, found = scene.originals, {}
    for prototype, folder in enumerate(folder_names(scene.names)):
        of_kind = scene.fitted_ids[scene.fitted.prototype.numpy() == prototype]
        members = np.intersect1d(of_kind, scene.ids).tolist()
        chosen = [id for id in members if originals.is_whole(id)]
        if members and not chosen:
            chosen = [originals.typical(prototype)]
        for id in chosen[:: math.ceil(len(chosen) / _MOST) or 1]:
            found[f"{folder}/{id}.png"] = originals.sprite(id).rgba()
    return found


def folder_names(kinds: list[str]) -> list[str]:
    """Each kind's own name, as far as every system allows it and can tell it from the others."""
    names: list[str] = []
    for kind in kinds:
        name = _FORBIDDEN.sub("_", kind[:_LONGEST_NAME]) or "_"
        if _WINDOWS_DEVICES.fullmatch(name):
            name = f"_{name}"
        while name.casefold() in [taken.casefold() for taken in names]:
            name += "+"
        names.append(name)
    return names
