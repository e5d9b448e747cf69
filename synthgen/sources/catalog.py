"""An index of cut-outs and photos on disk, built once and memory-mapped by every worker."""

import hashlib
import mmap
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import msgspec
import numpy as np
from pycocotools import mask as coco_mask

from synthgen.common import coco
from synthgen.common.errors import InputError, Keyword
from synthgen.common.files import atomic, cache_folder, sha256
from synthgen.common.reading import image_files, read_pixels, unread_picture_files
from synthgen.sources import cut_folder
from synthgen.sources.own_pictures import without_results
from synthgen.sources.settings import Cutouts

_VERSION = 2  # of the cached files, and of the rules that fill them
# Looser limits would keep more cut-outs, and with them the scraps of objects that are mostly hidden.
_LEAST_FILL = 0.2  # of a segment's box
_MOST_ELONGATED = 8
_USER_LICENSE = "supplied by the user"
_OPEN_TERMS = ("/licenses/by/", "/licenses/by-sa/", "/publicdomain/", "flickr.com/commons", "usa.gov", "CC0-1.0")


class Record(msgspec.Struct, array_like=True, gc=False):
    """A cut-out or, with an empty `category`, a photo."""

    path: str
    name: str
    source: str
    license: str
    category: str = ""
    width: float = 0  # of a cut-out's box, in pixels
    height: float = 0
    rle: str = ""  # of a COCO segment
    frame: tuple[int, int] = (0, 0)  # height and width of the photo that it comes from, where that is known

    @property
    def is_turned(self) -> bool:
        """A cut folder's objects lie at any angle. They are turned upright, so that their box gives their true size."""
        return bool(self.category and any(self.frame) and not self.rle)


class Summary(msgspec.Struct):
    """What a manifest says about one source folder."""

    kind: str  # the folder's role: "coco", "objects" or "backgrounds"
    name: str
    digest: str  # of the content, so that a moved folder is the same source
    cutouts: int = 0
    photos: int = 0
    licenses: dict[str, int] = {}
    skipped: dict[str, int] = {}
    shared: list[str] = []  # kinds with too few cut-outs to divide, which all splits show


class _Header(msgspec.Struct):
    summary: Summary
    images: int  # that splits can share out
    is_cut: bool = False


_ROW = np.dtype([("start", "<i8"), ("stop", "<i8"), ("image_rank", "<i8"), ("category", "<i8")])


def is_open(license_name: str) -> bool:
    """Whether a licence allows commercial use and derivatives."""
    return any(term in license_name for term in _OPEN_TERMS)


class Catalog:
    """The file holds the records, a table of `_ROW`s, the header, and where the table and the header start."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self._bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        table, header = np.frombuffer(self._bytes[-16:], "<i8").tolist()
        self.rows = np.frombuffer(self._bytes, _ROW, (header - table) // _ROW.itemsize, table)
        parsed = msgspec.json.decode(self._bytes[header:-16], type=_Header)
        self.summary, self.images, self.is_cut = parsed.summary, parsed.images, parsed.is_cut

    def __getitem__(self, index: int) -> Record:
        row = self.rows[index]
        return msgspec.msgpack.decode(self._bytes[row["start"] : row["stop"]], type=Record)


def open_catalog(role: str, root: Path, settings: Cutouts) -> Catalog:
    """The catalog of a "coco", "objects" or "backgrounds" folder, from the cache if the folder has not changed."""
    scan = _Scan(settings)
    index = cut_folder.read_index(root) if role == "objects" and cut_folder.is_cut_folder(root) else None
    if role == "coco":
        files = coco.annotation_files(root)
        watched = files + [folder for file in files for folder in coco.image_folders(file)]
        records = scan.segments(root, files)
    elif index:
        folders = [root / name for name in (cut_folder.OBJECTS, cut_folder.BACKGROUNDS) if (root / name).is_dir()]
        files = [path for folder in folders for path in image_files(folder)]
        watched = [root / cut_folder.INDEX, *files]
        records = scan.cut_pictures(root, files, index)
    else:
        is_fit = role == "objects" and (root / "scene.json").exists()
        folder = root / "objects" if is_fit else root
        files = without_results(image_files(folder), keep_cutouts=role == "objects")
        unread = unread_picture_files(folder)
        watched = files + unread
        records = scan.pictures(root, files, unread, are_objects=role == "objects")
    stamps = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in watched]
    key = hashlib.sha256(repr((_VERSION, role, str(root.resolve()), stamps, settings)).encode()).hexdigest()
    path = cache_folder("catalogs") / key[:32]
    if not path.exists():
        _write(path, role, root, records, scan.skipped, index)
    return Catalog(path)


@dataclass
class _Scan:
    """Turns files into records, as they are asked for, and counts what it skips by the reason."""

    settings: Cutouts
    skipped: Counter[str] = field(default_factory=Counter)

    def pictures(self, root: Path, files: list[Path], unread: list[Path], are_objects: bool) -> Iterator[Record]:
        if unread:
            self.skipped[f"in a format that is not read ({_some([path.name for path in unread])})"] = len(unread)
        for path in files:
            name = path.relative_to(root).as_posix()
            record = Record(str(path.resolve()), f"{name}-{sha256(path)[:8]}", name, _USER_LICENSE)
            pixels = read_pixels(path)
            if are_objects:
                record.category = path.stem if path.parent == root else path.parent.name
                _, _, record.width, record.height = cv2.boundingRect(_solid(path, pixels))
            yield record

    def cut_pictures(self, root: Path, files: list[Path], index: cut_folder.CutIndex) -> Iterator[Record]:
        """Files decide, not the index: users delete cut-outs, move them to another kind, and add their own."""
        sizes = sorted((photo.height, photo.width) for photo in index.photos) or [(1, 1)]
        for path in files:
            name = path.relative_to(root).as_posix()
            record = Record(str(path.resolve()), f"{name}-{sha256(path)[:8]}", name, _USER_LICENSE)
            if name.startswith(f"{cut_folder.OBJECTS}/"):
                _, kind, *rest = name.split("/")
                record.category, record.frame = kind if rest else path.stem, sizes[len(sizes) // 2]
                _, sides, _ = cv2.minAreaRect(cv2.findNonZero(_solid(path, read_pixels(path))))
                record.width, record.height = sorted(round(side) + 1 for side in sides)
            yield record

    def segments(self, root: Path, files: list[Path]) -> Iterator[Record]:
        """Each file's photos, then their cut-outs. A photo that several files list is used once."""
        listed = set(self.settings.images)
        used_paths: set[str] = set()
        names_on_disk: set[str] = set()
        for file in files:
            content = coco.read_coco(file)
            licenses = {str(item.id): item.url or str(item.name or "") for item in content.licenses or ()}
            photos: dict[str, Record | None] = {}  # by image id; None if it is filtered out
            for image, path in coco.located_images(file, content):
                terms = licenses.get(str(image.license)) or "not stated"
                names = {path.name, image.file_name}
                names_on_disk |= names
                photo = Record(str(path.resolve()), image.flickr_url or path.name, path.name, terms)
                is_allowed = self.settings.licenses == "any" or is_open(terms)
                is_wanted = not listed or bool(names & listed)
                photos.setdefault(str(image.id), None)
                if is_allowed and is_wanted and photo.path not in used_paths:
                    photo.frame = coco.frame_of(image, path)
                    photos[str(image.id)] = photo
                    used_paths.add(photo.path)
                    yield photo
            yield from self._cutouts(content, photos)
        if absent := sorted(listed - names_on_disk):
            raise InputError(f"cutouts.images: lists {_some(absent)}, not among the images of {root}")

    def _cutouts(self, content: coco.CocoFile, photos: dict[str, Record | None]) -> Iterator[Record]:
        categories = content.category_names()
        for number, annotation in enumerate(content.annotations):
            photo = photos.get(str(annotation.image_id))
            if photo is None:
                self.skipped["filtered out" if str(annotation.image_id) in photos else "image absent"] += 1
                continue
            result = self._segment(annotation, photo)
            if isinstance(result, str):
                self.skipped[result] += 1
                continue
            result.name = f"{Path(photo.source).stem}-{annotation.id or number}"
            result.category = categories[str(annotation.category_id)]
            yield result

    def _segment(self, annotation: coco.Annotation, photo: Record) -> Record | str:
        """The annotation as a cut-out, or the reason to skip it."""
        if annotation.iscrowd:
            return "crowd"
        # The stated area spares drawing most small outlines. One of 1 or less is a placeholder, or a share.
        if annotation.area and 1 < annotation.area < self.settings.min_area / 2:
            return "tiny"
        rle = coco.outline(annotation, photo.frame)
        if rle is None:
            return "no usable outline"
        area = int(coco_mask.area(rle))
        if area < self.settings.min_area:
            return "tiny"
        x, y, width, height = coco_mask.toBbox(rle).tolist()
        frame = frame_height, frame_width = tuple(rle["size"])
        margins = x, y, frame_width - x - width, frame_height - y - height
        is_truncated = sum(margin < 2 for margin in margins) >= 2
        is_sliver = max(width, height) > _MOST_ELONGATED * min(width, height)
        if is_truncated or is_sliver or area < _LEAST_FILL * width * height:
            return "truncated or fragmentary"
        counts = rle["counts"] if isinstance(rle["counts"], str) else rle["counts"].decode()
        return Record(photo.path, "", photo.source, photo.license, "", width, height, counts, frame)


def _solid(path: Path, pixels: np.ndarray) -> np.ndarray:
    """(H, W) uint8, 1 where a cut-out is at least half opaque."""
    if pixels.shape[2] < 4:
        raise InputError(f"{path}: has no transparency; ", Keyword("objects"), " takes RGBA cut-outs")
    solid = pixels[..., 3] >= 128
    if not solid.any():
        raise InputError(f"{path}: is transparent everywhere")
    return solid.view(np.uint8)


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _write(
    path: Path,
    role: str,
    root: Path,
    records: Iterable[Record],
    skipped: Counter[str],
    index: cut_folder.CutIndex | None,
) -> None:
    """`skipped` fills as `records` are read. `index` is that of a cut folder."""
    digest = hashlib.sha256()
    licenses: Counter[str] = Counter()  # of images
    images: dict[str, int] = {}
    categories: dict[str, int] = {"": -1}
    rows = []
    with atomic(path) as file:
        for record in records:
            start = file.tell()
            file.write(msgspec.msgpack.encode(record))
            _, *all_but_the_path = msgspec.structs.astuple(record)
            digest.update(msgspec.msgpack.encode(all_but_the_path))
            licenses[record.license] += record.source not in images
            image = images.setdefault(record.source, len(images))
            rows.append((start, file.tell(), image, categories.setdefault(record.category, len(categories))))
        table = np.array(rows, _ROW)
        is_cutout = table["category"] >= 0
        cutouts, photos = int(is_cutout.sum()), int((~is_cutout).sum())
        if not (photos if role == "backgrounds" else cutouts):
            reasons = "".join(f"; {count} {reason}" for reason, count in skipped.items())
            raise InputError(f"{root}: no usable {'pictures' if role == 'backgrounds' else 'cut-outs'}{reasons}")
        # Images are ranked by a hash of their name, those with cut-outs first, so splits can take turns among them.
        has_cutouts = np.isin(np.arange(len(images)), table["image_rank"][is_cutout])
        hashes = np.array([hashlib.sha256(name.encode()).hexdigest() for name in images])
        ranks = np.argsort(np.lexsort((hashes, ~has_cutouts)))
        table["image_rank"] = ranks[table["image_rank"]]
        summary = Summary(role, root.resolve().name, digest.hexdigest(), cutouts, photos, licenses, skipped)
        if index:
            table["image_rank"] = cut_folder.divide(table["category"].tolist(), index.photos_of(images))
            shared = table["category"][is_cutout & (table["image_rank"] == cut_folder.SHARED)]
            summary.shared = [name for name, number in categories.items() if number in shared]
        table_start = file.tell()
        file.write(table.tobytes())
        header_start = file.tell()
        file.write(msgspec.json.encode(_Header(summary, int(has_cutouts.sum()) or len(images), bool(index))))
        file.write(np.array([table_start, header_start], "<i8").tobytes())
