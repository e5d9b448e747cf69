"""A fit folder. docs/format.md describes its files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import cv2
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
from training.retouching.sprites import Sprite
from training.scene.composition import Composition
from training.scene.cutouts import cutouts, folder_names
from training.scene.elements import SIDE, Elements, usual_frame
from training.scene.overlays import sharp_prototype
from training.scene.renderer import Raster
from training.scene.scene_file import as_elements, encode_scene, read_scene

_Loaded = TypeVar("_Loaded", bound=Composition)
_SCENE = "scene.json"
_FIXED_NAMES = (_SCENE, "photo.png", "photo.mask.png", "reconstruction.png", "decomposition.png", "instances.csv")
_FIRST_CUTOUTS = 8  # the most that version 1 wrote of a group


def fit_files(folder: Path) -> Iterator[str]:
    """The files of the fit in `folder`, as far as its scene.json tells."""
    try:
        stored = read_scene(folder / _SCENE)
    except (InputError, OSError):
        return
    yield from _FIXED_NAMES
    for number in range(1, len(stored.groups) + 1):
        yield from (f"prototypes/{number}.png", f"prototypes/{number}-strip.png")
        if stored.format_version == 1:
            yield from (f"objects/group-{number}/{index}.png" for index in range(_FIRST_CUTOUTS))
        else:
            yield f"prototypes/{number}-sharp.png"
    if stored.format_version > 1:
        kinds = folder_names(stored.groups)
        yield from (f"objects/{kinds[instance.prototype]}/{instance.id}.png" for instance in stored.fitted)
        yield from (f"pictures/{index}.png" for index in range(stored.pictures))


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
        if sharp := sharp_prototype(scene, index):
            pictures[f"prototypes/{index + 1}-sharp.png"] = sharp.pixels
    pictures |= {f"objects/{name}": pixels for name, pixels in cutouts(scene).items()}
    pictures |= {f"pictures/{index}.png": picture.rgba() for index, picture in enumerate(scene.pictures)}
    return {
        **{name: encode_picture(pixels, ".png", scene.profile) for name, pixels in pictures.items()},
        "photo.mask.png": encode_labels(scene.photo_masks),
        "instances.csv": _table(scene),
        _SCENE: encode_scene(scene),
    }


def read_fit(folder: Path, as_type: type[_Loaded]) -> _Loaded:
    settle(folder)
    if not (folder / _SCENE).is_file():
        raise InputError(f"{folder}: not a fit folder (no {_SCENE})")
    stored = read_scene(folder / _SCENE)
    (photo, profile), masks = read_photo(folder / "photo.png"), folder / "photo.mask.png"
    if read_rgb(masks).shape != photo.shape:
        raise InputError(f"{masks}: is not the size of photo.png")
    strips = [folder / "prototypes" / f"{index + 1}-strip.png" for index in range(len(stored.groups))]
    return as_type(
        photo,
        decode_labels(masks.read_bytes()),
        stored.background,
        stored.groups,
        [_read_strip(path) for path in strips],
        *as_elements(stored.instances),
        *as_elements(stored.fitted),
        looks=stored.looks,
        pictures=tuple(_read_square(folder / "pictures" / f"{index}.png") for index in range(stored.pictures)),
        exact_masks=stored.exact_masks,
        edited=frozenset(stored.edited),
        profile=profile,
    )


def _read_square(path: Path) -> Sprite:
    pixels = read_pixels(path, use_profile=False)
    if pixels.shape[1:] != (len(pixels), 4):
        raise InputError(f"{path}: must be RGBA and square")
    return Sprite.of_rgba(pixels)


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
