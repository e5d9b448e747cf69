"""Labels that are pictures themselves: masks, label pictures and dot maps."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from skimage.measure import label as number_pieces

from synthgen.common.errors import InputError
from synthgen.common.label_maps import measure
from synthgen.common.label_pictures import read_label_picture
from synthgen.common.reading import image_files, read_raster, read_rgb
from training.common.inputs import UNNAMED
from training.labelled.dot_maps import read_dots
from training.labelled.pairing import Naming, Pair, pairs
from training.labelled.pictures import Frame, LabelledPicture, Mark, Patch, Reading, labelled_picture

DOTS = Naming("dots", r"[_-]?dots?|[_-]gt")
MASKS = Naming("masks?|labels?", r"(?:_cp)?[_.-](?:masks?|labels?)")
_PIECES_PER_VALUE = 2  # with more on average, values stand for classes or are colours used again, not for objects


def picture_pairs(root: Path) -> tuple[list[Path], list[Pair], list[Pair]]:
    """The pictures under `root`, and the pairs of its dot maps and of its masks."""
    files = {path: path.relative_to(root) for path in image_files(root)}
    dots = [path for path, relative in files.items() if DOTS.holds(relative)]
    masks = [path for path, relative in files.items() if MASKS.holds(relative) and not DOTS.holds(relative)]
    labelled = {path.stem for path in [*dots, *masks]}
    pictures = []
    for path in sorted(files.keys() - {*dots, *masks}):
        if path.stem not in labelled and MASKS.picture_name(path) != path.stem:  # else such as face_mask.jpg
            masks.append(path)
        elif path.stem not in labelled and DOTS.picture_name(path) != path.stem:
            dots.append(path)
        else:
            pictures.append(path)
    any_ending = MASKS._replace(ending=f"{MASKS.ending}|[_-]gt")
    return pictures, pairs(root, dots, pictures, DOTS), pairs(root, masks, pictures, any_ending)


def read_label_pictures(root: Path, reading: Reading) -> Iterator[LabelledPicture]:
    _, dots, masks = picture_pairs(root)
    by_picture: dict[Path, list[Pair]] = defaultdict(list)
    for pair in [*masks, *dots]:
        if pair.picture is None:
            raise InputError(f"{pair.labels}: looks like labels, but no picture has its name")
        for other in by_picture[pair.picture]:
            if other.kind == pair.kind:
                raise InputError(f"{pair.picture}: has labels in both {other.labels} and {pair.labels}; remove one")
        by_picture[pair.picture].append(pair)
    dot_maps = {pair.labels for pair in dots}
    for path, own in sorted(by_picture.items()):
        height, width = read_raster(path, reading.channel, reading.z).values.shape[:2]
        marks: list[Mark] = []
        for _, file, kind in own:
            _require_size(file, path, (height, width))
            if file in dot_maps:
                marks += [Mark(kind or UNNAMED, point) for point in read_dots(file).tolist()]
            else:
                marks += _masked_objects(file, kind or UNNAMED, reading.notes)
        load = partial(read_rgb, path, reading.channel, reading.z)
        yield labelled_picture(path, (height, width), load, marks, own[0].labels)


def _require_size(file: Path, picture: Path, frame: Frame) -> None:
    height, width = read_raster(file).values.shape[:2]
    if (height, width) != frame:
        raise InputError(f"{file}: is {width}x{height} pixels, but {picture.name} is {frame[1]}x{frame[0]}")


def _masked_objects(file: Path, kind: str, notes: list[str]) -> list[Mark]:
    """Each value is an object; or each piece, where there is one value or the values repeat."""
    labels, values = read_label_picture(file)
    pieces, count = number_pieces(labels, connectivity=2, return_num=True)
    if len(values) == 1 or count > _PIECES_PER_VALUE * len(values):
        labels = pieces.astype(np.int32)
        if len(values) > 1:
            notes.append(f"{file}: its {len(values)} values are all taken for one kind, and each piece for an object")
    else:
        count = len(values)
    marks = []
    for label, (left, top, right, bottom, area) in enumerate(measure(labels, count)[1:].tolist(), 1):
        if area == 1:
            marks.append(Mark(kind, (left + 0.5, top + 0.5)))
        else:
            packed = np.packbits(labels[top:bottom, left:right] == label, axis=1)
            mask = partial(_unpacked, packed, right - left, left, top)
            marks.append(Mark(kind, box=(left, top, right, bottom), mask=mask))
    return marks


def _unpacked(packed: np.ndarray, width: int, left: int, top: int) -> Patch:
    return np.unpackbits(packed, axis=1, count=width).view(bool), left, top
