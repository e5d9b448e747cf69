"""What a folder's tables and report need of one picture, in plain values that can be stored as JSON."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from synthgen.common.coco import Rle, encode_labels_as_rle
from synthgen.common.polygons import single_edge_polygon
from training.measuring.counted import object_masks
from training.measuring.measurements import Measurements, Table


class Record(NamedTuple):
    name: str
    width: int
    height: int
    pixel_size: tuple[float, float, str]  # width, height, unit
    doubt: str | None
    objects: Table
    counts: Table
    regions: Table
    masks: list[Rle]
    polygons: list[list[int]]  # x, y, x, y, ... for each object; none unless they were asked for

    @classmethod
    def of(cls, name: str, measured: Measurements, with_polygons: bool = False) -> "Record":
        found = measured.found
        height, width = found.labels.shape
        polygons = [
            (single_edge_polygon(mask) + corner).ravel().tolist()
            for mask, corner in (object_masks(found) if with_polygons else ())
        ]
        masks = encode_labels_as_rle(found.labels, len(found.boxes))
        tables = measured.objects, measured.counts, measured.regions
        return cls(name, width, height, measured.pixel_size, found.doubt, *tables, masks, polygons)

    @property
    def printable_name(self) -> str:
        """A file's name need not be valid Unicode."""
        return self.name.encode(errors="replace").decode()


# Gives all records anew at each call, one by one, so that memory does not grow with their number.
Records = Callable[[], Iterator[Record]]
