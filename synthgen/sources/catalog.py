"""An index of cut-outs and photos on disk, built once and memory-mapped by every worker."""

import hashlib
import mmap
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
from pycocotools import mask as coco_mask

from synthgen.common import coco
from synthgen.common.errors import InputError
from synthgen.common.files import atomic, cache_folder, sha256
from synthgen.common.reading import image_files, read_pixels
from synthgen.sources.settings import Cutouts

_VERSION = 2
_USER_LICENSE = "supplied by the user"
_OPEN_TERMS = ("/licenses/by/", "/licenses/by-sa/", "/publicdomain/", "flickr.com/commons", "usa.gov", "CC0-1.0")


class Record(msgspec.Struct, array_like=True, gc=False):
    """A cut-out or, with an empty `category`, a photo."""

    path: str
    name: str
    source: str
    license: str
    category: str = ""
    width: float = 0
    height: float = 0
    rle: str = ""  # of a COCO segment, in an image of `frame` (height, width)
    frame: tuple[int, int] = (0, 0)


class Summary(msgspec.Struct):
    """What a manifest says about one source folder."""

    kind: str
    name: str
    digest: str  # of the content, so that a moved folder is the same source
    cutouts: int = 0
    photos: int = 0
    licenses: dict[str, int] = {}
    skipped: dict[str, int] = {}


class _Header(msgspec.Struct):
    summary: Summary
    images: int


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
        self.summary, self.images = parsed.summary, parsed.images

    def __getitem__(self, index: int) -> Record:
        row = self.rows[index]
        return msgspec.msgpack.decode(self._bytes[row["start"] : row["stop"]], type=Record)


def open_catalog(kind: str, root: Path, settings: Cutouts) -> Catalog:
    """The catalog of a "coco", "objects" or "backgrounds" folder, from the cache if the folder has not changed."""
    if kind == "coco":
        files = coco.annotation_files(root)
        watched = files + [folder for file in files for folder in coco.image_folders(file)]
    else:
        # A fit folder also holds pictures that are not objects.
        prototypes = root / "objects"
        watched = files = image_files(prototypes if kind == "objects" and (root / "scene.json").exists() else root)
    stamps = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in watched]
    key = hashlib.sha256(repr((_VERSION, kind, str(root.resolve()), stamps, settings)).encode()).hexdigest()
    path = cache_folder("catalogs") / key[:32]
    if not path.exists():
        scan = _Scan(settings)
        records = scan.segments(files) if kind == "coco" else scan.pictures(root, files, kind == "objects")
        _write(path, kind, root, records, scan)
    return Catalog(path)


@dataclass
class _Scan:
    settings: Cutouts
    skipped: Counter[str] = field(default_factory=Counter)

    def pictures(self, root: Path, files: list[Path], are_objects: bool) -> Iterator[Record]:
        for path in files:
            name = path.relative_to(root).as_posix()
            record = Record(str(path.resolve()), f"{name}-{sha256(path)[:8]}", name, _USER_LICENSE)
            pixels = read_pixels(path)
            if are_objects:
                if pixels.shape[2] < 4:
                    raise InputError(f"{path}: has no transparency; --objects takes RGBA cut-outs")
                rows, columns = np.nonzero(pixels[..., 3] >= 128)
                if not len(rows):
                    raise InputError(f"{path}: is transparent everywhere")
                record.category = path.stem if path.parent == root else path.parent.name
                record.width, record.height = int(np.ptp(columns)) + 1, int(np.ptp(rows)) + 1
            yield record

    def segments(self, files: list[Path]) -> Iterator[Record]:
        seen: set[str] = set()
        for file in files:
            content = coco.read_coco(file)
            licenses = {str(item.id): item.url or str(item.name or "") for item in content.licenses or ()}
            categories = content.category_names()
            listed = set(self.settings.images)
            photos: dict[str, Record | None] = {}
            for image, path in coco.located_images(file, content):
                terms = licenses.get(str(image.license)) or "not stated"
                allowed = (self.settings.licenses == "any" or is_open(terms)) and (not listed or path.name in listed)
                photo = Record(str(path.resolve()), image.flickr_url or path.name, path.name, terms)
                photo.frame = coco.frame_of(image, path)
                fresh = allowed and photo.path not in seen
                photos[str(image.id)] = photo if fresh else None
                if fresh:
                    seen.add(photo.path)
                    yield photo
            for number, annotation in enumerate(content.annotations):
                owner = photos.get(str(annotation.image_id))
                if owner is None:
                    self.skipped["filtered out" if str(annotation.image_id) in photos else "image absent"] += 1
                    continue
                result = self._segment(annotation, owner)
                if isinstance(result, str):
                    self.skipped[result] += 1
                    continue
                result.name = f"{Path(owner.source).stem}-{annotation.id or number}"
                result.category = categories[str(annotation.category_id)]
                yield result

    def _segment(self, annotation: coco.Annotation, photo: Record) -> Record | str:
        """The annotation as a cut-out, or the reason to skip it."""
        if annotation.iscrowd:
            return "crowd"
        if annotation.area and annotation.area < self.settings.min_area / 2:
            return "tiny"
        rle = coco.outline(annotation, photo.frame)
        if rle is None:
            return "no usable outline"
        area = int(coco_mask.area(rle))
        if area < self.settings.min_area:
            return "tiny"
        x, y, width, height = coco_mask.toBbox(rle).tolist()
        frame_height, frame_width = rle["size"]
        edges = (x < 2) + (y < 2) + (x + width > frame_width - 2) + (y + height > frame_height - 2)
        if edges >= 2 or area < 0.2 * width * height or max(width, height) > 8 * min(width, height):
            return "truncated or fragmentary"
        counts = rle["counts"] if isinstance(rle["counts"], str) else rle["counts"].decode()
        frame = frame_height, frame_width
        return Record(photo.path, "", photo.source, photo.license, "", width, height, counts, frame)


def _write(path: Path, kind: str, root: Path, records: Iterable[Record], scan: _Scan) -> None:
    digest = hashlib.sha256()
    licenses: Counter[str] = Counter()
    images: dict[str, int] = {}
    categories: dict[str, int] = {"": -1}
    rows = []
    with atomic(path) as file:
        for record in records:
            start = file.tell()
            file.write(msgspec.msgpack.encode(record))
            digest.update(msgspec.msgpack.encode(msgspec.structs.astuple(record)[1:]))
            licenses[record.license] += record.source not in images
            image = images.setdefault(record.source, len(images))
            rows.append((start, file.tell(), image, categories.setdefault(record.category, len(categories))))
        table = np.array(rows, _ROW)
        cutouts = int((table["category"] >= 0).sum())
        if not (len(table) if kind == "backgrounds" else cutouts):
            reasons = "".join(f"; {count} {reason}" for reason, count in scan.skipped.items())
            raise InputError(f"{root}: no usable {'pictures' if kind == 'backgrounds' else 'cut-outs'}{reasons}")
        # Images are ranked by a hash of their name, those with cut-outs first, so splits can take turns among them.
        has_cutouts = np.isin(np.arange(len(images)), table["image_rank"][table["category"] >= 0])
        shuffled = np.lexsort((np.array([hashlib.sha256(name.encode()).hexdigest() for name in images]), ~has_cutouts))
        table["image_rank"] = np.argsort(shuffled)[table["image_rank"]]
        summary = Summary(
            kind, root.resolve().name, digest.hexdigest(), cutouts, len(table) - cutouts, licenses, scan.skipped
        )
        table_start = file.tell()
        file.write(table.tobytes())
        header_start = file.tell()
        file.write(msgspec.json.encode(_Header(summary, int(has_cutouts.sum()) or len(images))))
        file.write(np.array([table_start, header_start], "<i8").tobytes())
