"""The project and its pictures, as the page draws them."""

import os
from typing import Any

import msgspec

from synthgen.common.errors import InputError
from training.annotations.documents import fingerprint
from training.annotations.tally import Tally
from training.project.background import Background
from training.project.picture import Picture

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness, and white.
_PALETTE = ("#56b4e9", "#e69f00", "#009e73", "#f0e442", "#cc79a7", "#0072b2", "#d55e00", "#ffffff")
STRUCK, OUTSIDE = -1, -2  # in place of a kind's number


def id_of(name: str) -> str:
    """For addresses, in which not every file name can stand."""
    return os.fsencode(name).hex()


def project_view(background: Background) -> dict[str, Any]:
    project = background.project
    rows = [
        row._asdict() | {"id": id_of(row.name), "error": background.failure(row.name) if row.counts is None else None}
        for row in project.rows()
    ]
    settings = project.settings
    return {
        "folder": str(project.folder),
        "pictures": rows,
        "unread": project.unread,
        "steps": project.store.next_steps(),
        "activity": background.activity,
        "problem": background.problem,
        "weights": settings.method.weights,
        "examples_from": settings.method.shared and settings.method.shared.picture,
        "teaching": settings.teaching,
    }


def picture_view(picture: Picture, background: Background) -> dict[str, Any]:
    """It has `objects` once the picture is counted, and `frame` if it can be read."""
    results, project = picture.results(), background.project
    sheet = results.sheet
    view = {
        "id": id_of(picture.name),
        "name": picture.name,
        "steps": project.store.next_steps(),
        "settings": {key: getattr(sheet, key) for key in ("sensitivity", "granularity", "size", "channel", "z")},
        "examples": [{"kind": sheet.renamed.get(item.kind, item.kind), "place": item.place} for item in sheet.examples],
        "scale": msgspec.to_builtins(picture.scale),
        "checked": bool(sheet.checked),
        "unlearnt": sheet.corrections != sheet.lessons,
        "has_strikes": sheet.corrections != sheet.corrections.without_strikes(),
        "error": background.failure(picture.name),
        "regions": [],
    }
    if fit := sheet.fit:
        view["fit"] = {
            "kinds": fit.kinds,
            "edits": len(fit.edits),
            "key": fingerprint(fit),
            "stale": fit.key != results.version,
        }
    try:
        view |= {"frame": results.frame, "pixels_key": results.pixels_key}
    except InputError as error:
        return view | {"error": str(error)}
    if results.is_counted:
        view |= _objects(results.tally, results.key, project.settings.colors)
        view["doubt"] = project.row(picture.name, results).doubt
    return view


def _objects(tally: Tally, key: str, colors: dict[str, str]) -> dict[str, Any]:
    """The counter's outlines are fetched by their key, once; a correction only changes `numbers` and `added`."""
    number_of = {name: number for number, name in enumerate(tally.names)}
    numbers = [STRUCK if kind is None else OUTSIDE for kind in tally.kinds]
    for index in tally.counted:
        numbers[index] = number_of[str(tally.kinds[index])]
    free = [color for color in _PALETTE if color not in {colors.get(name) for name in tally.names}] or _PALETTE
    # In the counter's order, so that a kind keeps its colour when another is removed.
    order = list(dict.fromkeys([*(tally.sheet.renamed.get(kind, kind) for kind in tally.found.kinds), *tally.names]))
    kinds = [
        {"name": name, "count": count, "color": colors.get(name) or free[order.index(name) % len(free)]}
        for name, count in tally.counts.items()
    ]
    regions = zip(tally.sheet.regions, tally.by_region, strict=True)
    return {
        "objects": {
            "key": key,
            "numbers": numbers,
            "added": msgspec.to_builtins(tally.objects[len(tally.found.objects) :]),
        },
        "total": tally.total,
        "kinds": kinds,
        "regions": [msgspec.to_builtins(area) | {"count": len(held)} for area, held in regions],
        "other_sizes": tally.found.other_sizes,
    }
