"""The pictures that were checked on the page."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from synthgen.common.errors import InputError
from synthgen.common.files import sha256
from synthgen.common.reading import read_rgb
from training.annotations.documents import Outline
from training.annotations.outlines import mask_of
from training.annotations.store import DATABASE, HOME, Store
from training.annotations.tally import Tally
from training.labelled.pictures import COMPLETE, Frame, LabelledPicture, Mark, Patch, labelled_picture


def is_project(folder: Path) -> bool:
    return (folder / HOME / DATABASE).is_file()


def read_project(folder: Path, notes: list[str]) -> Iterator[LabelledPicture]:
    """Each is read with the channel and plane that it was checked in. Outside its regions, nothing is known."""
    with closing(Store(folder)) as store:
        for name in store.names():
            sheet, path = store.sheet(name), folder / name
            if not sheet.checked or sheet.left_out:
                continue
            if not path.is_file() or sha256(path) != sheet.sha256:
                notes.append(f"{path}: was changed or removed since it was checked, and is left out")
                continue
            if not store.outlines_file(sheet.checked).is_file():
                raise InputError(f"{path}: its outlines are gone from {store.home}; open it on the page again")
            tally = Tally(store.outlines(sheet.checked), sheet)
            frame = tally.found.height, tally.found.width
            marks = [_mark(tally.objects[index], str(tally.kinds[index])) for index in tally.counted]
            # A checked picture without objects is all background, and not one that nobody has got to.
            areas = [region.area for region in tally.regions] or ([] if marks else [shapely.box(0, 0, *frame[::-1])])
            marks += [Mark(COMPLETE, box=area.bounds, mask=partial(_inside, area, frame)) for area in areas]
            yield labelled_picture(path, frame, partial(read_rgb, path, sheet.channel, sheet.z), marks, store.home)


def _mark(outline: Outline, kind: str) -> Mark:
    return Mark(kind, box=outline.box, mask=partial(_patch, outline))


def _patch(outline: Outline) -> Patch:
    return mask_of(outline), outline.box[0], outline.box[1]


def _inside(area: shapely.Geometry, frame: Frame) -> Patch:
    left, top, right, bottom = np.rint(area.bounds).astype(int).clip(0, [*frame[::-1], *frame[::-1]]).tolist()
    return shapely.contains_xy(area, np.arange(left, right) + 0.5, np.arange(top, bottom)[:, None] + 0.5), left, top
