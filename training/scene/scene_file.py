"""scene.json, as docs/format.md describes it."""

from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import torch

from synthgen.common.errors import InputError
from training.scene.composition import Composition
from training.scene.elements import Elements
from training.scene.looks import Look, Overlay

FORMAT_VERSION = 2
_Pair = tuple[float, float]
_Row = tuple[float, float, float, float]
_Whole = Annotated[int, msgspec.Meta(ge=0, lt=2**24 - 1)]  # an id must fit in a mask's three bytes
_Byte = Annotated[int, msgspec.Meta(ge=0, le=255)]
_SHAPES = {"prototype": (), "center": (2,), "inverse": (2, 2), "color": (3, 4), "appearance": (), "presence": ()}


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


class SceneFile(_Versioned):
    background: tuple[_Byte, _Byte, _Byte]
    groups: list[str]
    instances: list[_Instance]
    edited: list[_Whole]
    # Since version 2.
    fitted: list[_Instance] = []
    looks: dict[int, Look] = {}
    pictures: _Whole = 0
    exact_masks: bool = False


def encode_scene(scene: Composition) -> bytes:
    stored = SceneFile(
        FORMAT_VERSION,
        scene.background,
        scene.names,
        _instances(scene.elements, scene.ids),
        sorted(scene.edited),
        _instances(scene.fitted, scene.fitted_ids),
        {id: scene.looks[id] for id in scene.ids.tolist() if id in scene.looks},
        len(scene.pictures),
        scene.exact_masks,
    )
    return msgspec.json.encode(stored)


def read_scene(path: Path) -> SceneFile:
    """Checked, and brought up to the present version; `format_version` stays the file's."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Versioned).format_version) > FORMAT_VERSION:
            raise InputError(f"{path}: has format version {version}; upgrade synthgen-vision to read it")
        stored = msgspec.json.decode(text, type=SceneFile)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: is damaged: {error}") from None
    if version == 1:  # it kept no pose from before an edit, so an edited instance cannot find its own pixels
        stored.fitted = [instance for instance in stored.instances if instance.id not in stored.edited]
        stored.looks = {id: Look() for id in stored.edited}
    if fault := _fault(stored):
        raise InputError(f"{path}: is damaged: {fault}")
    return stored


def as_elements(instances: list[_Instance]) -> tuple[Elements, np.ndarray]:
    """With their (N,) ids."""
    columns = {
        name: torch.tensor([getattr(instance, name) for instance in instances]).reshape(-1, *shape)
        for name, shape in _SHAPES.items()
    }
    elements = Elements(**columns | {"prototype": columns["prototype"].long()})
    return elements, np.array([instance.id for instance in instances], int)


def _instances(elements: Elements, ids: np.ndarray) -> list[_Instance]:
    columns = [getattr(elements, name).tolist() for name in _SHAPES]
    return [_Instance(*row) for row in zip(ids.tolist(), *columns, strict=True)]


def _fault(stored: SceneFile) -> str | None:
    elements, _ = as_elements(stored.instances + stored.fitted)
    if (elements.prototype >= len(stored.groups)).any() or (elements.inverse.det() == 0).any():
        return "an instance has no prototype or a flat transform"
    sources = {None, *(instance.id for instance in stored.fitted)}
    for instance in stored.instances:
        look = stored.looks.get(instance.id, Look(source=instance.id))
        overlays = [each for each in (look.cutout, *look.changes) if isinstance(each, Overlay)]
        if look.source not in sources or any(overlay.picture >= stored.pictures for overlay in overlays):
            return f"instance {instance.id} shows pixels that the fit does not have"
    return None
