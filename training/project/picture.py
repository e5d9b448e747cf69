"""One picture of a project, and all that a user can decide about it. Each change is saved, and can be undone."""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
import shapely
from msgspec.structs import replace

from synthgen.common.errors import InputError, Keyword
from synthgen.common.files import sha256
from training.annotations.documents import (
    Area,
    Corrections,
    Edit,
    EditAction,
    Example,
    Fit,
    Point,
    Scale,
    Shape,
    Sheet,
    Verdict,
)
from training.annotations.store import SETTINGS
from training.annotations.tally import Tally, geometry_of
from training.common.inputs import UNNAMED, named_boxes
from training.labelled.pictures import COMPLETE, IGNORE
from training.measuring.region_files import Region
from training.project.results import Results, Shelf

if TYPE_CHECKING:
    from training.measuring.measurements import Measurements
    from training.scene.scene import Scene

_Call = TypeVar("_Call", bound=Callable[..., Any])
COUNTING_SETTINGS = ("sensitivity", "granularity", "size", "channel", "z")


def _change(method: _Call) -> _Call:
    """For a method that reads the sheet and writes it back, with no other thread's change between."""

    @wraps(method)
    def locked(self: "Picture", *arguments: Any, **keywords: Any) -> Any:
        with self._store.editing:
            return method(self, *arguments, **keywords)

    return cast(_Call, locked)


class Picture:
    def __init__(self, shelf: Shelf, name: str) -> None:
        self._shelf, self._store = shelf, shelf.store
        self.name, self.path = name, shelf.store.home.parent / name

    def known_digest(self) -> str | None:
        """The file's SHA-256, if it need not be read for that."""
        noted = self._store.note(f"file {self.name}")
        return noted[-1] if noted and noted[:-1] == self._signature() else None

    def _signature(self) -> list[int]:
        status = self.path.stat()
        return [status.st_size, status.st_mtime_ns]

    @property
    def sheet(self) -> Sheet:
        """What was decided about the file as it is now."""
        if not (digest := self.known_digest()):
            signature, digest = self._signature(), sha256(self.path)
            self._store.set_note(f"file {self.name}", [*signature, digest])
        sheet = self._store.sheet(self.name)
        return sheet if sheet.sha256 == digest else Sheet(digest, left_out=sheet.left_out)

    def results(self) -> Results:
        return Results(self._shelf, self.path, self.sheet, self._store.settings().method)

    @property
    def tally(self) -> Tally:
        """Its objects, with `total` and `counts`. They are counted now if they have not been."""
        return self.results().tally

    @property
    def scale(self) -> Scale | None:
        return self.sheet.scale or self._store.settings().scale

    def measure(self) -> "Measurements":
        from training.project.exporting import measure_picture

        return measure_picture(self.path, self.results(), self.scale)

    # How it is counted

    @_change
    def configure(self, **settings: Any) -> None:
        """Set any of `sensitivity`, `granularity`, `size`, `channel` and `z`, as `training.count` takes them."""
        if unknown := set(settings) - set(COUNTING_SETTINGS):
            raise InputError(f"{min(unknown)}: is not one of {', '.join(COUNTING_SETTINGS)}")
        self._save(f"set the {' and '.join(settings)}", **settings)

    @_change
    def add_example(self, place: Sequence[float], kind: str | None = None) -> None:
        """Count only what looks like the examples. `place` is a box, or a point, which means the object there."""
        results = self.results()
        kind, renamed = _kind(UNNAMED if kind is None else kind), results.sheet.renamed
        # A kind that was renamed goes on under its first name, or its examples would be of two kinds.
        kind = next((shown.kind for shown in results.sheet.examples if renamed.get(shown.kind) == kind), kind)
        if len(place) == 2 and results.is_counted and (index := results.tally.index_at(_pair(place))) is not None:
            place = results.tally.objects[index].box
        named_boxes({kind: [place]}, np.broadcast_to(np.uint8(0), (*results.frame, 3)))
        example = Example(kind, tuple(map(float, place)))
        if example not in results.sheet.examples:
            self._save("mark an example", examples=(*results.sheet.examples, example), size=None)

    @_change
    def clear_examples(self) -> None:
        self._save("clear the examples", examples=())

    @_change
    def learn(self) -> None:
        """Decide the other objects again in the light of the corrections so far."""
        corrections = self.sheet.corrections
        if not corrections.added and all(verdict.kind for verdict in corrections.verdicts):
            raise InputError("there is nothing to learn from yet; add a miss or strike a false hit first")
        self._save("learn from the corrections", lessons=corrections)

    # Corrections

    @_change
    def add(self, x: float, y: float, kind: str | None = None) -> None:
        """One more object, which covers a pixel. With no `kind`, it joins its own."""
        from training.project.adding import added_at, own_kind

        results = self.results()
        tally, sheet = results.tally, results.sheet
        if not (0 <= x < tally.found.width and 0 <= y < tally.found.height):
            raise InputError(f"point {x:g},{y:g}: lies outside the picture")
        pixel = math.floor(x), math.floor(y)
        added = added_at(pixel, own_kind(pixel, results) if kind is None else _kind(kind), tally, *results.search())
        if tally.regions and not any(shapely.contains_xy(area.area, *added.outline.center) for area in tally.regions):
            raise InputError(f"point {x:g},{y:g}: lies outside the regions, where nothing is counted")
        self._save("add an object", corrections=replace(sheet.corrections, added=(*sheet.corrections.added, added)))

    @_change
    def strike(self, at: Point | None = None, lasso: Sequence[Point] = ()) -> None:
        """Take out the object at a point, or those whose centres a polygon holds."""
        tally = self.tally
        self._judge("strike", tally, _chosen(tally, at, lasso), None)

    @_change
    def assign(self, kind: str, at: Point | None = None, lasso: Sequence[Point] = ()) -> None:
        """Give a kind to the object at a point, or to those whose centres a polygon holds."""
        tally = self.tally
        self._judge("reassign", tally, _chosen(tally, at, lasso), _kind(kind))

    @_change
    def remove_kind(self, kind: str) -> None:
        """Strike all of its objects. They stay out of later counts."""
        tally = self.tally
        self._judge("remove", tally, [index for index in tally.standing if tally.kinds[index] == kind], None)

    @_change
    def keep_kind(self, kind: str) -> None:
        """Strike the objects of all other kinds."""
        tally = self.tally
        if kind not in tally.names:
            raise InputError(Keyword("kind"), f" {kind!r}: is not among this picture's")
        self._judge("strike", tally, [index for index in tally.standing if tally.kinds[index] != kind], None)

    @_change
    def restore(self) -> None:
        """Bring back all of the counter's objects that were struck."""
        sheet = self.sheet
        corrections, lessons = sheet.corrections.without_strikes(), sheet.lessons.without_strikes()
        self._save("bring back what was struck", corrections=corrections, lessons=lessons)

    @_change
    def rename_kind(self, kind: str, name: str) -> None:
        """In this picture. Two kinds of one name are one."""
        sheet, name = self.sheet, _kind(name)

        def renamed(item: Any) -> Any:
            return replace(item, kind=name) if item.kind == kind else item

        added = tuple(replace(added, outline=renamed(added.outline)) for added in sheet.corrections.added)
        corrections = Corrections(added, tuple(map(renamed, sheet.corrections.verdicts)))
        names = {kind: name} | {old: name if new == kind else new for old, new in sheet.renamed.items()}
        self._save("rename a kind", corrections=corrections, renamed=names)

    def _judge(self, verb: str, tally: Tally, indices: list[int], kind: str | None) -> None:
        if not indices:
            return
        first_added, chosen, before = len(tally.found.objects), set(indices), tally.sheet.corrections
        judged = (tally.objects[index] for index in indices if index < first_added)
        verdicts = [Verdict(outline.anchor, outline.size, kind) for outline in judged]
        added = []
        for index, item in enumerate(before.added, first_added):
            if index not in chosen:
                added.append(item)
            elif kind:
                added.append(replace(item, outline=replace(item.outline, kind=kind)))
            elif not item.beside and tally.locator.index_at(item.outline.anchor) is not None:
                verdicts.append(Verdict(item.outline.anchor, item.outline.size))  # or what it replaced would come back
        label = f"{verb} {len(indices)} objects" if len(indices) > 1 else f"{verb} an object"
        self._save(label, corrections=Corrections(tuple(added), (*before.verdicts, *verdicts)))

    # Regions, scale and state

    @_change
    def add_region(self, shape: Shape, points: Sequence[Point], name: str | None = None) -> None:
        """A box by two corners, a circle by its centre and a point of its rim, or a polygon. Only regions count."""
        results = self.results()
        taken = [area.name for area in results.sheet.regions]
        free = next(free for number in range(1, len(taken) + 2) if (free := f"region {number}") not in taken)
        area = Area(self._region_name(name or free), shape, tuple(map(_pair, points)))
        if geometry_of(area).buffer(0).intersection(shapely.box(0, 0, *results.frame[::-1])).area < 1:
            raise InputError("the region covers no pixel of the picture")
        self._save("draw a region", regions=(*results.sheet.regions, area))

    @_change
    def rename_region(self, region: str, name: str) -> None:
        name = self._region_name(name)
        regions = tuple(replace(area, name=name) if area.name == region else area for area in self.sheet.regions)
        self._save("rename a region", regions=regions)

    @_change
    def remove_region(self, region: str) -> None:
        self._save("remove a region", regions=tuple(area for area in self.sheet.regions if area.name != region))

    def _region_name(self, name: str) -> str:
        if any(area.name == name.strip() for area in self.sheet.regions):
            raise InputError(f"{name}: another region has this name")
        return name.strip()

    @_change
    def set_scale(self, start: Point, end: Point, length: float, unit: str, everywhere: bool = False) -> None:
        """From a line of known length. `everywhere` makes it that of all pictures without a scale of their own."""
        from training.measuring.measurements import Measurer

        if not (math.dist(start, end) >= 1 and length > 0):
            raise InputError("the line must be a pixel long or more, and its length above 0")
        pixel_size = length / math.dist(start, end)
        scale = Scale(pixel_size, str(Measurer(pixel_size, unit).unit))
        if everywhere:
            settings, sheet = replace(self._store.settings(), scale=scale), replace(self.sheet, scale=None)
            self._store.change("set the scale", {SETTINGS: settings, self.name: sheet})
        else:
            self._save("set the scale", scale=scale)

    @_change
    def clear_scale(self) -> None:
        """Its own or, if it has none, the project's."""
        if self.sheet.scale:
            self._save("clear the scale", scale=None)
        else:
            self._store.change("clear the scale", {SETTINGS: replace(self._store.settings(), scale=None)})

    @_change
    def check(self, checked: bool = True) -> None:
        """Say that its objects are right. Teaching then learns from it, and leaves its count as it is."""
        if not checked:
            return self._save("uncheck", checked=None)
        results = self.results()
        results.tally  # noqa: B018  (there must be outlines to vouch for)
        self._save("check", checked=results.key, method=results.method)

    @_change
    def leave_out(self) -> None:
        """Take it off the project's list. The file stays."""
        self._save("leave a picture out", left_out=True)

    # Fitting

    def fit(self) -> None:
        """Fit prototypes to the counted objects, so that they can be edited."""
        from training.project.fits import make_fit

        results = self.results()
        fit = make_fit(self.path, results, self._store.home)
        with self._store.editing:
            self._save("fit", fit=fit)

    @property
    def scene(self) -> "Scene":
        """The fit, with its edits."""
        from training.project.fits import edited_scene

        return edited_scene(self._store.home, self._fit())

    @_change
    def edit(
        self, action: EditAction, values: Sequence[float] = (), kind: str | None = None, at: Point | None = None
    ) -> None:
        """Call this method of the `scene` with `values`, for the instance at a point, or a kind, or all."""
        from training.project.fits import edited_scene

        fit = self._fit()
        fit = replace(fit, edits=(*fit.edits, Edit(action, tuple(map(float, values)), kind, at and _pair(at))))
        edited_scene(self._store.home, fit)  # refuses an edit that cannot be made
        self._save(f"{action} in the fit", fit=fit)

    def _fit(self) -> Fit:
        if not (fit := self.sheet.fit):
            raise InputError(f"{self.name}: has not been fitted")
        return fit

    def _save(self, label: str, **changes: Any) -> None:
        sheet = replace(self.sheet, **changes)
        results = Results(self._shelf, self.path, sheet, self._store.settings().method)
        if sheet.checked and sheet.checked != results.key:
            sheet = replace(sheet, checked=None)  # these are other outlines than the user looked at
        self._store.change(label, {self.name: sheet})

    def __repr__(self) -> str:
        return f"Picture({self.name!r})"


def _chosen(tally: Tally, at: Point | None, lasso: Sequence[Point]) -> list[int]:
    if at is not None:
        index = tally.index_at(_pair(at))
        return [] if index is None else [index]
    area = geometry_of(Area("lasso", "polygon", tuple(map(_pair, lasso))))
    return tally.held_by([Region("", area, "lasso")])[0]


def _pair(point: Sequence[float]) -> Point:
    if len(point) != 2 or not all(abs(value) < 1e9 for value in point):
        raise InputError(f"point {point}: expected x and y in pixels")
    return float(point[0]), float(point[1])


def _kind(name: str) -> str:
    name = name.strip()
    if not name or not name.isprintable():
        raise InputError(Keyword("kind"), f" {name!r}: must be a name on one line")
    if name.lower() in (IGNORE, COMPLETE):
        raise InputError(Keyword("kind"), f" {name!r}: marks an area in teaching; choose another name")
    return name
