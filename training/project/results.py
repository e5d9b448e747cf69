"""What follows from a picture and its sheet. Each result is worked out once, and filed under a key of its causes.

So undoing a change finds the earlier result again, and counting in the background never touches a sheet.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec
import numpy as np

from synthgen.common.drawing import encode_picture, shrink_to
from synthgen.common.files import write_atomic
from synthgen.common.reading import read_rgb
from training.annotations.documents import Method, Outlines, Sheet, fingerprint
from training.annotations.outlines import Locator
from training.annotations.store import Store
from training.annotations.tally import Tally

if TYPE_CHECKING:  # the counter imports torch, for which opening a project must not wait
    from training.counter.candidates import Candidates
    from training.counter.result import Search

Preview = Literal["thumbnail", "screen"]
_SIDES: dict[Preview, int] = {"thumbnail": 128, "screen": 2048}


class Shelf:
    """The results that were read last. It is all that stays in memory, however many pictures there are."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.outlines: Callable[[str], tuple[Outlines, Locator]] = lru_cache(4)(self._outlines)
        self.search: Callable[[Path], tuple[Candidates, Search]] = lru_cache(2)(self._search)

    def _outlines(self, key: str) -> tuple[Outlines, Locator]:
        found = self.store.outlines(key)
        return found, Locator(found.objects)

    def _search(self, path: Path) -> "tuple[Candidates, Search]":
        from training.project.searches import load_search

        return load_search(path)


class Results:
    """Of one picture, with its sheet and the project's method as they are at one moment."""

    def __init__(self, shelf: Shelf, path: Path, sheet: Sheet, method: Method) -> None:
        self.sheet, self.method = sheet, sheet.method or method
        self._shelf, self._store, self._path = shelf, shelf.store, path
        self.pixels_key = fingerprint(sheet.sha256, sheet.channel, sheet.z)
        examples = sheet.examples or self.method.shared
        self.search_key = fingerprint(self.pixels_key, sheet.size, examples, self.method.weights_sha256)
        self.key = fingerprint(self.search_key, sheet.sensitivity, sheet.granularity, sheet.lessons)
        self.search_file = self._store.home / "searches" / f"{self.search_key}.safetensors"

    @cached_property
    def version(self) -> str:
        """Changes whenever the counted objects do."""
        return fingerprint(self.key, self.sheet.corrections, self.sheet.renamed, self.sheet.regions)

    @property
    def is_counted(self) -> bool:
        """Whether `tally` can be had without running the network."""
        return self._store.outlines_file(self.key).is_file() or self.search_file.is_file()

    @cached_property
    def pixels(self) -> np.ndarray:
        """(H, W, 3) uint8, as the counter sees them."""
        return read_rgb(self._path, self.sheet.channel, self.sheet.z)

    @property
    def frame(self) -> tuple[int, int]:
        """Height and width."""
        if self._store.outlines_file(self.key).is_file():
            return self.tally.found.height, self.tally.found.width
        if not (frame := self._store.note(f"frame {self.pixels_key}")):
            self._store.set_note(f"frame {self.pixels_key}", frame := self.pixels.shape[:2])
        return frame[0], frame[1]

    def preview(self, which: Preview) -> Path:
        """A small JPEG of `pixels`."""
        path = self._store.home / "previews" / f"{self.pixels_key}.{which}.jpg"
        if not path.is_file():
            _write(path, encode_picture(shrink_to(self.pixels, _SIDES[which]), ".jpg", subsampling=0, quality=90))
        return path

    def search(self) -> "tuple[Candidates, Search]":
        if not self.search_file.is_file():
            from training.project.searches import counter_for, save_search

            pixels = self.pixels
            save_search(self.search_file, counter_for(self.sheet, self.method, self._store.home)(pixels))
        return self._shelf.search(self.search_file)

    @cached_property
    def tally(self) -> Tally:
        path = self._store.outlines_file(self.key)
        if not path.is_file():
            from training.project.searches import decide

            _write(path, msgspec.json.encode(decide(self.pixels, *self.search(), self.sheet)))
        found, locator = self._shelf.outlines(self.key)
        return Tally(found, self.sheet, locator)

    def without_examples(self) -> "Results":
        sheet = Sheet(self.sheet.sha256, channel=self.sheet.channel, z=self.sheet.z)
        return Results(self._shelf, self._path, sheet, msgspec.structs.replace(self.method, shared=None))


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    write_atomic(path, content)
