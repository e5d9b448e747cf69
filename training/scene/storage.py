"""A fit folder. docs/format.md describes its files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TypeVar

import cv2
import msgspec
import numpy as np
import torch
from torch import Tensor

from synthgen.common.drawing import encode_picture, outline_groups
from synthgen.common.errors import InputError
from synthgen.common.folders import OutputFolder, ResultKind, output_folder
from synthgen.common.label_maps import decode_labels, encode_labels
from synthgen.common.reading import read_photo, read_pixels, read_rgb
from synthgen.common.swaps import settle
from training.common.tables import csv_text
from training.scene.composition import Composition
from training.scene.elements import SIDE, Elements, usual_frame
from training.scene.renderer import Raster

FORMAT_VERSION = 1
_SCENE = "scene.json"
_FIXED_NAMES = (_SCENE, "photo.png", "photo.mask.png", "reconstruction.png", "decomposition.png", "instances.csv")
_Loaded = TypeVar("_Loaded", bound=Composition)
_Pair = tuple[float, float]
_Row = tuple[float, float, float, float]
_Whole = Annotated[int, msgspec.Meta(ge=0)]
_Byte = Annotated[int, msgspec.Meta(ge=0, le=255)]
_CUTOUTS = 8  # most appearances of a prototype that `synthgen coco-repeat --objects` gets


class _Instance(msgspec.Struct):
    id: _Whole
    prototype: _Whole
    center: _Pair
    inverse: tuple[_Pair, _Pair]
    color: tuple[_Row, _Row, _Row]
    appearance: float
    presence: float


class _Versioned(msgspec.Struct):
    format_version: int


class _Stored(_Versioned):
    background: tuple[_Byte, _Byte, _Byte]
    groups: list[str]
    instances: list[_Instance]
    edited: list[int]


def fit_files(folder: Path) -> Iterator[str]:
    """The files of the fit in `folder`, as far as its scene.json tells."""
    try:
        stored = _read_scene(folder / _SCENE)
    except (InputError, OSError):
        return
    yield from _FIXED_NAMES
    for number in range(1, len(stored.groups) + 1):
        yield from (f"prototypes/{number}.png", f"prototypes/{number}-strip.png")
        yield from (f"objects/group-{number}/{index}.png" for index in range(_CUTOUTS))


_FIT = ResultKind("fit", fit_files, index=(_SCENE,))


@contextmanager
def fit_folder(path: Path, overwrite: bool) -> Iterator[OutputFolder]:
    """Hold a folder that `store_fit` may write to, so that a refusal comes before the fitting and not after it."""
    with output_folder(path, _FIT) as folder:
        folder.require_empty(overwrite)
        folder.require_free(_FIXED_NAMES)
        yield folder


def store_fit(scene: Composition, folder: OutputFolder) -> None:
    folder.stage_all(encode_fit(scene))
    folder.replace()


def write_fit(scene: Composition, path: Path, overwrite: bool = False) -> None:
    with fit_folder(path, overwrite) as folder:
        store_fit(scene, folder)


def encode_fit(scene: Composition) -> dict[str, bytes]:
    """The content of each file of a fit folder."""
    pictures = {
        "photo.png": scene.photo,
        "reconstruction.png": scene.render(),
        "decomposition.png": decomposition(scene),
    }
    for index, knots in enumerate(scene.prototypes):
        strip = (knots * 255).round().byte().permute(2, 0, 3, 1).flatten(1, 2).numpy()
        pictures[f"prototypes/{index + 1}-strip.png"] = strip
        pictures[f"prototypes/{index + 1}.png"] = portrait(scene, index, 0.5)
        for number, appearance in enumerate(np.linspace(0, 1, min(len(knots), _CUTOUTS))):
            pictures[f"objects/group-{index + 1}/{number}.png"] = portrait(scene, index, appearance)
    columns = [getattr(scene.elements, name).tolist() for name in _Instance.__struct_fields__[1:]]
    instances = [_Instance(*row) for row in zip(scene.ids.tolist(), *columns, strict=True)]
    stored = _Stored(FORMAT_VERSION, scene.background, scene.names, instances, sorted(scene.edited))
    return {
        **{name: encode_picture(pixels, ".png", scene.profile) for name, pixels in pictures.items()},
        "photo.mask.png": encode_labels(scene.photo_masks),
        "instances.csv": _table(scene),
        _SCENE: msgspec.json.encode(stored),
    }


def _read_scene(path: Path) -> _Stored:
    try:
        text = path.read_text(encoding="utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Versioned).format_version) > FORMAT_VERSION:
            raise InputError(f"{path}: has format version {version}; upgrade synthgen-vision to read it")
        return msgspec.json.decode(text, type=_Stored)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: is damaged: {error}") from None


def read_fit(folder: Path, as_type: type[_Loaded]) -> _Loaded:
    settle(folder)
    path = folder / _SCENE
    if not path.is_file():
        raise InputError(f"{folder}: not a fit folder (no {_SCENE})")
    stored = _read_scene(path)
    shapes = {"prototype": (), "center": (2,), "inverse": (2, 2), "color": (3, 4), "appearance": (), "presence": ()}
    columns = {
        name: torch.tensor([getattr(item, name) for item in stored.instances]).reshape(-1, *shape)
        for name, shape in shapes.items()
    }
    elements = Elements(**columns | {"prototype": columns["prototype"].long()})
    if (elements.prototype >= len(stored.groups)).any() or (elements.inverse.det() == 0).any():
        raise InputError(f"{path}: is damaged: an instance has no prototype or a flat transform")
    prototypes = [
        _read_strip(path.parent / "prototypes" / f"{index + 1}-strip.png") for index in range(len(stored.groups))
    ]
    (photo, profile), masks = read_photo(path.parent / "photo.png"), path.parent / "photo.mask.png"
    if read_rgb(masks).shape != photo.shape:
        raise InputError(f"{masks}: is not the size of photo.png")
    ids, edited = np.array([item.id for item in stored.instances], int), frozenset(stored.edited)
    labels = decode_labels(masks.read_bytes())
    return as_type(photo, labels, stored.background, stored.groups, prototypes, elements, ids, edited, profile)


def _read_strip(path: Path) -> Tensor:
    strip = read_pixels(path, use_profile=False)
    if strip.shape[::2] != (SIDE, 4) or strip.shape[1] % SIDE or strip.shape[1] < 2 * SIDE:
        raise InputError(f"{path}: must be RGBA, and two or more {SIDE}x{SIDE} squares in a row")
    return torch.from_numpy(strip).unflatten(1, (-1, SIDE)).permute(1, 3, 0, 2) / 255


def portrait(scene: Composition, index: int, appearance: float) -> np.ndarray:
    """A prototype as (64, 64, 4) RGBA, in the proportions and colour of a typical instance."""
    members = scene.elements[scene.elements.prototype == index]
    shape = usual_frame(members) if len(members) else torch.eye(2)
    one = Elements.at(
        torch.full((1, 2), SIDE / 2), torch.linalg.inv(shape * SIDE / 2 / shape.abs().sum(1).max())[None], index
    )
    one.appearance[0] = appearance
    if len(members):
        one.color[0] = members.color[(members.appearance - appearance).abs().argsort()[:3]].mean(0)
    layer = Raster(one, SIDE, SIDE).render(scene.prototypes, one, torch.zeros(1, 4, SIDE, SIDE), torch.ones(1, 1))[0]
    layer[:3] /= layer[3].clamp(min=1e-4)
    return np.ascontiguousarray((layer.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).numpy())


def prototype_strip(scene: Composition, index: int) -> np.ndarray:
    """Portraits from one end of the appearance axis to the other."""
    return np.hstack([portrait(scene, index, appearance) for appearance in np.linspace(0, 1, 5)])


def decomposition(scene: Composition) -> np.ndarray:
    """The reconstruction, with each instance outlined in a colour of its own and marked with its id."""
    picture = outline_groups(scene.render(), scene.labels, np.arange(len(scene)))
    scale = float(np.sqrt((scene.labels > 0).sum() / max(len(scene), 1))) / 110
    for id, (x, y) in zip(scene.ids.tolist(), scene.centers.tolist(), strict=True) if scale > 0.2 else ():
        corner = round(x - 10 * scale * len(str(id))), round(y + 10 * scale)
        for color, shift in (((0, 0, 0), 1), ((255, 255, 255), 0)):
            cv2.putText(
                picture, str(id), np.add(corner, shift).tolist(), cv2.FONT_HERSHEY_SIMPLEX, scale, color, 1, cv2.LINE_AA
            )
    return picture


def _table(scene: Composition) -> bytes:
    frames = torch.linalg.inv(scene.elements.inverse)
    width, height = (2 * frames.norm(dim=1)).T.tolist()
    degrees = torch.atan2(frames[:, 0, 1], frames[:, 1, 1]).rad2deg().tolist()
    area = np.bincount(scene.labels.ravel(), minlength=len(scene) + 1)[1:].tolist()
    columns = scene.ids.tolist(), scene.groups, *scene.centers.T.tolist(), width, height, degrees
    rows = zip(*columns, (frames.det() < 0).tolist(), scene.elements.appearance.tolist(), area, strict=True)
    return csv_text(
        ["id", "group", "x", "y", "width", "height", "rotation", "mirrored", "appearance", "visible_area"], rows
    )
