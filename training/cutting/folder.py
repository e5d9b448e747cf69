"""From a folder of photos to a folder of cut-outs. docs/own-objects.md describes its files."""

import itertools
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
from tqdm import tqdm

from synthgen.common.drawing import encode_picture
from synthgen.common.errors import OUT, InputError
from synthgen.common.folders import OutputFolder, ResultKind, output_folder
from synthgen.common.reading import image_files, read_rgb, unread_picture_files
from synthgen.sources.cut_folder import (
    BACKGROUNDS,
    FORMAT_VERSION,
    INDEX,
    OBJECTS,
    CutIndex,
    Cutout,
    CutPhoto,
    is_cut_folder,
    read_index,
)
from training.cutting import sheet
from training.cutting.finding import SURE, Found, find_objects
from training.cutting.pixels import emptied, lift
from training.networks.segmenter import load_segmenter

SHEET = "sheet.png"
_ODD_SIZE = 1.8  # times the usual area of its kind, or that much less
_SPECK = 0.15  # of the area of a photo's largest object. A photo shows one kind, so anything smaller is not of it


def _cut_files(folder: Path) -> Iterator[str]:
    with suppress(InputError, OSError):
        photos = read_index(folder).photos
        yield from (INDEX, SHEET, *(photo.background for photo in photos))
        yield from (cutout.file for photo in photos for cutout in photo.cutouts)


_CUT = ResultKind("cut", _cut_files, index=(INDEX,))


def cut(
    photos: str | Path,
    out: str | Path,
    *,
    overwrite: bool = False,
    progress: bool = False,
    on_passed_over: Callable[[InputError], object] = lambda error: None,
) -> CutIndex:
    """Cut out the objects of each photo under `photos`, whose subfolders name their kinds.

    A photo that cannot be read or shows no clear object is passed over, and its error is handed to `on_passed_over`.
    """
    source, out = Path(photos), Path(out)
    names = _names(source, out, on_passed_over)
    with output_folder(out, _CUT, inputs=names) as folder:
        folder.require_empty(overwrite)
        folder.require_free([INDEX, SHEET, *(f"{OBJECTS}/{name}.png" for name in names.values())])
        load_segmenter()
        cutter = _Cutter(folder, taken={name.casefold() for name in names.values()})
        for path, name in tqdm(names.items(), unit="photo", leave=False, disable=None if progress else True):
            try:
                cutter.add(path, path.relative_to(source).as_posix() if source.is_dir() else path.name, name)
            except _PassedOver as error:
                with tqdm.external_write_mode():
                    on_passed_over(error)
        if not cutter.photos:
            raise InputError(f"{source}: no photo gave a cut-out")
        index = cutter.describe()
        folder.replace()
    return index


def _names(source: Path, out: Path, on_passed_over: Callable[[InputError], object]) -> dict[Path, str]:
    """Each photo, and the KIND/STEM of its files. Loose photos are of one kind, named after their folder."""
    if source.is_file():
        return {source: f"{source.stem}/{source.stem}"}
    if source.resolve() == out.resolve():
        raise InputError(f"{out}: is the folder of photos itself; choose another ", OUT)
    paths = image_files(source)
    earlier = [index.parent for index in source.rglob(INDEX) if is_cut_folder(index.parent)]
    results = [folder / part for folder in earlier for part in (OBJECTS, BACKGROUNDS, SHEET)]
    paths = [path for path in paths if not any(path.is_relative_to(result) for result in results)]
    for path in unread_picture_files(source):
        on_passed_over(InputError(f"{path}: is in a format that is not read; save it as JPEG"))
    if not paths:
        raise InputError(f"{source}: holds no photos")
    names: dict[Path, str] = {}
    taken: set[str] = set()
    for path in paths:
        *folders, stem = path.relative_to(source).with_suffix("").parts
        kind, *deeper = folders or [source.resolve().name or "object"]
        names[path] = _unused(_printable(f"{kind}/{'-'.join([*deeper, stem])}"), taken)
    return names


def _unused(name: str, taken: set[str]) -> str:
    """`name`, or else `name-2` and so on, which is then taken. Case is ignored, as some file systems do."""
    candidates = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    free = next(candidate for candidate in candidates if candidate.casefold() not in taken)
    taken.add(free.casefold())
    return free


class _PassedOver(InputError):
    """A fault of one photo, after which the others go on."""


class _Cutter:
    def __init__(self, folder: OutputFolder, taken: set[str]) -> None:
        self.folder, self._taken = folder, taken
        self.photos: list[CutPhoto] = []
        self._areas: dict[str, float] = {}  # by file, in pixels
        self._thumbnails: dict[str, np.ndarray] = {}

    def add(self, path: Path, shown_name: str, name: str) -> None:
        try:
            photo = read_rgb(path)
        except InputError as error:
            raise _PassedOver(*error.args) from None
        found = find_objects(photo)
        height, width = photo.shape[:2]
        pieces = [lift(photo, item) for item in found]
        areas = [float(piece.rgba[..., 3].sum()) / 255 for piece in pieces]
        whole = [index for index, item in enumerate(found) if not _is_cut_off(item, width, height)]
        if not whole:
            cause = "its object is cut off by the edge" if found else "no clear object stands out from the ground"
            raise _PassedOver(f"{path}: passed over, since {cause}")
        whole.sort(key=lambda index: -areas[index])
        cutouts: list[Cutout] = []
        for index in whole:
            if areas[index] >= _SPECK * areas[whole[0]]:
                file = f"{OBJECTS}/{_unused(name, self._taken) if cutouts else name}.png"
                self.folder.stage_all({file: encode_picture(pieces[index].rgba, ".png")})
                self._areas[file], self._thumbnails[file] = areas[index], sheet.thumbnail(pieces[index].rgba)
                doubt = "its outline is unsure" if found[index].quality < SURE else ""
                cutouts.append(Cutout(file, pieces[index].window, doubt))
        background = f"{BACKGROUNDS}/{name}.jpg"
        self.folder.stage_all({background: encode_picture(emptied(photo, pieces), ".jpg")})
        self.photos.append(CutPhoto(_printable(shown_name), width, height, cutouts, background))

    def describe(self) -> CutIndex:
        """Stage the index and the contact sheets."""
        cutouts = [cutout for photo in self.photos for cutout in photo.cutouts]
        by_kind = defaultdict(list)
        for cutout in cutouts:
            by_kind[kind_of(cutout)].append(self._areas[cutout.file])
        for cutout in cutouts:
            ratio = self._areas[cutout.file] / statistics.median(by_kind[kind_of(cutout)])
            if not 1 / _ODD_SIZE < ratio < _ODD_SIZE:
                cutout.doubt = f"{ratio:.1f} times its kind's usual area"
        entries = [sheet.Entry(c.file.removeprefix(f"{OBJECTS}/"), c.doubt, self._thumbnails[c.file]) for c in cutouts]
        for number, page in enumerate(sheet.pages(entries), 1):
            self.folder.stage_all({SHEET if number == 1 else f"sheet-{number}.png": encode_picture(page, ".png")})
        index = CutIndex(FORMAT_VERSION, self.photos)
        self.folder.stage_all({INDEX: msgspec.json.format(msgspec.json.encode(index), indent=1)})
        return index


def kind_of(cutout: Cutout) -> str:
    return cutout.file.split("/")[1]


def counts(index: CutIndex) -> dict[str, int]:
    return Counter(kind_of(cutout) for photo in index.photos for cutout in photo.cutouts)


def _is_cut_off(found: Found, width: int, height: int) -> bool:
    return bool(found.box[:2].min() < 1 or (found.box[2:] > (width - 1, height - 1)).any())


def _printable(name: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which JSON cannot."""
    return re.sub("[\ud800-\udfff]", "_", name)
