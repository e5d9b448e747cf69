"""A fitted picture: prototypes, their instances, and edits to them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from synthgen.common.errors import InputError, Keyword
from synthgen.common.files import require_absent, write_atomic
from synthgen.common.rasters.profiles import from_srgb, to_srgb
from synthgen.common.rasters.raster import Raster
from synthgen.common.rasters.showing import show
from synthgen.common.reading import Photo, read_raster
from training.common.geometry import rotation
from training.common.inputs import Picture
from training.retouching import layer_files
from training.retouching.coloring import LUMA
from training.retouching.smoothing import as_bytes
from training.retouching.sprites import Sprite
from training.scene import drawing, overlays
from training.scene.composition import Composition
from training.scene.elements import Elements, usual_frame
from training.scene.frames import framed, to_frame
from training.scene.looks import Look, Overlay, Recolor
from training.scene.resemblance import alike
from training.scene.storage import read_fit, write_fit

Selection = str | Iterable[int] | None  # a group's name, instance ids, or everything
_LUMA = torch.from_numpy(LUMA)


class Scene(Composition):
    """Edits return a new scene."""

    def edited_photo(self) -> np.ndarray:
        """The photo with the edits made. Pixels that no edited instance or its shadow touches stay as they are."""
        return drawing.edited_photo(self)

    def save_layers(self, path: str | Path, overwrite: bool = False) -> None:
        """The emptied ground and a layer for each instance, as OpenRaster (.ora) or Photoshop (.psd)."""
        path = Path(path)
        if path.suffix.lower() not in layer_files.SUFFIXES:
            raise InputError(f"{path}: the name must end in .ora or .psd")
        require_absent(path, overwrite)
        content = layer_files.encode_layers(*drawing.layers(self), path.suffix.lower(), self.profile)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(path, content)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        write_fit(self, Path(folder), overwrite)

    def select(self, which: Selection = None) -> np.ndarray:
        """(N,) bool, true for the instances that `which` means."""
        if which is None:
            return np.ones(len(self), bool)
        if isinstance(which, str):
            return self.elements.prototype.numpy() == self._index(which)
        ids = list(which)
        if unknown := set(ids) - set(self.ids.tolist()):
            raise InputError(f"instance {min(unknown)}: not in this scene; instances.csv lists the ids")
        return np.isin(self.ids, ids)

    def like(self, x: float, y: float) -> list[int]:
        """The ids of the instances that look like the one at a pixel, in colour, size and shape."""
        height, width = self.labels.shape
        if not (0 <= x < width and 0 <= y < height and self.labels[int(y), int(x)]):
            raise InputError(f"pixel {x:g},{y:g}: no instance is there; decomposition.png shows where they are")
        return self.ids[alike(self, self.labels[int(y), int(x)] - 1)].tolist()

    def remove(self, which: Selection = None) -> "Scene":
        chosen = self.select(which)
        return self._changed(chosen)._with(~chosen)

    def move(self, dx: float, dy: float, which: Selection = None) -> "Scene":
        return self._changed(self.select(which), center=self.elements.center + torch.tensor([dx, dy]))

    def rotate(self, degrees: float, which: Selection = None) -> "Scene":
        """Counter-clockwise, each about its own centre."""
        return self._changed(
            self.select(which), inverse=self.elements.inverse @ rotation(torch.tensor(-np.pi / 180 * degrees))
        )

    def scale(self, factor: float, which: Selection = None) -> "Scene":
        if not 0.01 <= factor <= 100:
            raise InputError(Keyword("factor"), f" {factor}: must be between 0.01 and 100")
        return self._changed(self.select(which), inverse=self.elements.inverse / factor)

    def set_appearance(self, value: float, which: Selection = None) -> "Scene":
        if not 0 <= value <= 1:
            raise InputError(Keyword("value"), f" {value}: must be between 0 and 1")
        return self._changed(self.select(which), appearance=torch.full((len(self),), float(value)))

    def recolor(self, color: Sequence[float], which: Selection = None) -> "Scene":
        """Give instances this usual sRGB colour (0-255), keeping their shading and highlights."""
        if len(color) != 3 or not all(0 <= level <= 255 for level in color):
            raise InputError(Keyword("color"), f" {tuple(color)}: expected red, green and blue from 0 to 255")
        red, green, blue = from_srgb(as_bytes(np.array([[color]])), self.profile)[0, 0].tolist()
        chosen = self.select(which)
        looks = {index: self._then(index, Recolor((red, green, blue))) for index in np.flatnonzero(chosen).tolist()}

        # `render` has only the elements' colour transforms, which get the nearest linear change.
        means = [
            (knots[:, :3] * knots[:, 3:]).sum((0, 2, 3)) / knots[:, 3:].sum().clamp(min=1e-6)
            for knots in self.prototypes
        ]
        brightness = _LUMA @ self.elements.color
        mean = (brightness * F.pad(torch.stack([*means, _LUMA]), (0, 1), value=1)[self.elements.prototype]).sum(1)
        brightness[:, 3] += 0.1
        tinted = torch.tensor([red, green, blue])[:, None] / 255 * (brightness / (mean[:, None] + 0.1))[:, None]
        return self._changed(chosen, color=tinted)._showing(looks)

    def paint(self, painted: Picture, which: Selection = None) -> "Scene":
        """Repeat what was painted on some instances: on all of their group, or on `which`.

        `painted` is a copy of `edited_photo()` that was painted on, or a transparent layer of its size.
        """
        name, pixels = _name(painted), _own_colors(painted, self.profile, untagged=self.profile)
        if pixels.shape[:2] != self.photo.shape[:2]:
            (height, width), (wanted_height, wanted_width) = pixels.shape[:2], self.photo.shape[:2]
            raise InputError(f"{name}: is {width}x{height}, and the photo is {wanted_width}x{wanted_height}")
        if pixels[..., 3].all():
            pixels = overlays.strokes(pixels, cv2.cvtColor(self.edited_photo(), cv2.COLOR_RGB2RGBA))
        if not (found := overlays.painted_instances(self, pixels)):
            raise InputError(f"{name}: has no paint on any instance")
        return self._painted(found, which)

    def sharp_prototype(self, group: str) -> np.ndarray:
        """(512, 512, 4) uint8: a typical instance of the group, whole and upright, to paint on."""
        if not (sharp := overlays.sharp_prototype(self, self._index(group))):
            raise InputError(f"group {group!r}: has no instances left")
        return sharp.pixels

    def paint_prototype(self, painted: Picture, which: Selection = None) -> "Scene":
        """As `paint`, for a copy of some group's `sharp_prototype` that was painted on."""
        name, pixels = _name(painted), _own_colors(painted, self.profile, untagged=self.profile)
        prototypes = [sharp for index in range(len(self.names)) if (sharp := overlays.sharp_prototype(self, index))]
        if not prototypes or pixels.shape != prototypes[0].pixels.shape:
            raise InputError(f"{name}: is not a copy of one of the fit's prototypes/N-sharp.png, at that size")
        picture, frame, index = min(prototypes, key=lambda sharp: cv2.absdiff(sharp.pixels, pixels).sum())
        paint = overlays.strokes(pixels, picture)
        if not paint[..., 3].any():
            raise InputError(f"{name}: has no paint on the prototype")
        return self._painted({index: framed(Sprite.of_rgba(paint), frame)}, which)

    def replace_with(self, cutout: Picture, which: Selection = None) -> "Scene":
        """Show an RGBA cut-out in each instance's place, size, direction and light. They form a new group."""
        name, pixels = _name(cutout), _own_colors(cutout, self.profile, untagged=None)
        if pixels[..., 3].all() or not pixels[..., 3].any():
            raise InputError(f"{name}: is not a cut-out: it must have both transparent and visible pixels")
        square = Sprite.of_rgba(overlays.squared(pixels))
        posed = overlays.poses_for(self, square)
        scene = self._with_prototype(Path(name).stem, overlays.as_prototype(square))
        shown = Elements.at(posed.center, posed.inverse, len(self.names))
        return scene._replaced(self.select(which), shown, square)

    def duplicate(self, dx: float, dy: float, which: Selection = None) -> "Scene":
        """Copies, shifted and in front of everything, with new ids."""
        chosen = np.flatnonzero(self.select(which))
        copies = self.elements[chosen].resized((1, 1), (dx, dy))
        ids = max(self.ids.max(initial=-1), *self.edited, -1) + 1 + np.arange(len(copies))
        elements = Elements.join([self.elements, copies])
        scene = replace(self, elements=elements, ids=np.append(self.ids, ids))
        scene = scene._changed(scene.select(ids.tolist()))
        return scene._showing({len(self) + number: self.look(index) for number, index in enumerate(chosen.tolist())})

    def swap(self, group: str, which: Selection = None, source: "Scene | None" = None) -> "Scene":
        """Show a typical instance of another group, from this scene or from `source`, at the same places and sizes."""
        donor, scene = self if source is None else source, self
        index = donor._index(group)
        models = donor.elements[donor.select(group)]
        typical = overlays.typical_instance(donor, index)
        if typical is None or not (sprite := drawing.instance_sprite(donor, typical)):
            raise InputError(f"group {group!r}: has no instances left to take a shape and colour from")
        picture = _converted(framed(sprite, to_frame(donor.elements, typical)), donor.profile, self.profile)
        if donor is not self:
            scene, index = self._with_prototype(group, donor.prototypes[index]), len(self.names)
        left, stretch, right = torch.linalg.svd(torch.linalg.inv(self.elements.inverse))
        shape = usual_frame(models)
        frames = left @ right @ shape * (stretch.prod(1) / shape.det()).sqrt()[:, None, None]
        shown = replace(
            self.elements,
            prototype=torch.full((len(self),), index),
            inverse=torch.linalg.inv(frames),
            color=models.color.mean(0).expand(len(self), 3, 4),
        )
        return scene._replaced(self.select(which), shown, Sprite.of_rgba(picture))

    def _index(self, group: str) -> int:
        if group not in self.names:
            raise InputError(
                f"group {group!r}: not in this scene, which has {', '.join(map(repr, self.names)) or 'none'}"
            )
        return self.names.index(group)

    def _with(self, kept: np.ndarray) -> "Scene":
        return replace(self, elements=self.elements[kept], ids=self.ids[kept])

    def _with_prototype(self, name: str, knots: Tensor) -> "Scene":
        while name in self.names:
            name += "+"
        return replace(self, names=[*self.names, name], prototypes=[*self.prototypes, knots])

    def _showing(self, looks: dict[int, Look]) -> "Scene":
        """With these looks, by index."""
        by_id = {int(self.ids[index]): look for index, look in looks.items()}
        return replace(self, looks={**self.looks, **by_id}, edited=self.edited | by_id.keys())

    def _then(self, index: int, *changes: Recolor | Overlay) -> Look:
        look = self.look(index)
        return Look(look.source, look.cutout, (*look.changes, *changes))

    def _painted(self, paints: dict[int, np.ndarray], which: Selection) -> "Scene":
        """`paints` has a picture of the frame of each instance, by index, that was painted on."""
        pictures, changes = list(self.pictures), defaultdict(list)
        light = cache(partial(overlays.lighting, self))
        for painted, picture in paints.items():
            for index in np.flatnonzero(self.select(self.groups[painted] if which is None else which)).tolist():
                changes[index].append(Overlay(len(pictures), overlays.light_change(light(painted), light(index))))
            pictures.append(Sprite.of_rgba(picture))
        looks = {index: self._then(index, *added) for index, added in changes.items()}
        return replace(self, pictures=tuple(pictures))._showing(looks)

    def _replaced(self, chosen: np.ndarray, shown: Elements, square: Sprite) -> "Scene":
        """The `chosen` elements become those of `shown`, and show a square picture in the light that they were in."""
        usual_light = cache(partial(overlays.usual_lighting, self))
        looks = {}
        for index in np.flatnonzero(chosen).tolist():
            usual, own = usual_light(int(self.elements.prototype[index])), overlays.lighting(self, index)
            new_to_old = (self.elements.inverse[index] @ shown.inverse[index].inverse()).numpy()
            looks[index] = Look(cutout=Overlay(len(self.pictures), overlays.light_change(usual, own, new_to_old)))
        values = {name: getattr(shown, name) for name in ("prototype", "center", "inverse", "color")}
        return replace(self._changed(chosen, **values), pictures=(*self.pictures, square))._showing(looks)

    def _changed(self, chosen: np.ndarray, **values: Tensor) -> "Scene":
        elements = self.elements.detached()
        for name, value in values.items():
            getattr(elements, name)[chosen] = value[chosen]
        if not (elements.center.isfinite().all() and elements.inverse.isfinite().all()):
            raise InputError("an edit's numbers must be finite; this one makes a pose infinite or undefined")
        return replace(self, elements=elements, edited=self.edited | set(self.ids[chosen].tolist()))


def _name(picture: Picture) -> str:
    return str(picture) if isinstance(picture, str | os.PathLike) else "picture"


def _own_colors(picture: Picture, profile: bytes | None, untagged: bytes | None) -> np.ndarray:
    """(H, W, 4) uint8 in the colour space of `profile`. A picture with no profile of its own is in `untagged`'s."""
    if isinstance(picture, np.ndarray):
        raster = Raster.of_array(picture, "picture")
    else:
        raster = read_raster(picture if isinstance(picture, Image.Image) else Path(picture))
    if raster.profile == profile or raster.profile is None:
        pixels, space = show(replace(raster, profile=None)), raster.profile or untagged
    else:
        pixels, space = show(raster), None
    return _converted(pixels if pixels.shape[2] == 4 else cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA), space, profile)


def _converted(rgba: np.ndarray, before: bytes | None, after: bytes | None) -> np.ndarray:
    return rgba if before == after else np.dstack([from_srgb(to_srgb(rgba[..., :3], before), after), rgba[..., 3]])


def load_scene(folder: str | Path) -> Scene:
    return read_fit(Path(folder), Scene)


def assemble(
    photo: Photo,
    names: list[str],
    prototypes: list[Tensor],
    elements: Elements,
    seen: np.ndarray | None = None,
    ids: np.ndarray | None = None,
) -> Scene:
    """The scene of a finished fit. The (H, W) `seen` marks pixels known to be object, even where no element reaches."""
    rounded = [(knots.detach().cpu() * 255).round() / 255 for knots in prototypes]  # as they will be stored
    elements, ids = elements.detached(), np.arange(len(elements)) if ids is None else ids
    empty = np.zeros(photo.pixels.shape[:2], np.int32)
    scene = Scene(photo.pixels, empty, (0, 0, 0), names, rounded, elements, ids, elements, ids, profile=photo.profile)
    labels = scene.labels
    bare = (labels == 0).view(np.uint8)
    red, green, blue = (round(value) for value in cv2.mean(photo.pixels, bare if bare.any() else None)[:3])
    if seen is not None and labels.any():
        distance, nearest = cv2.distanceTransformWithLabels(bare, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
        near = distance < 0.3 * np.sqrt((labels > 0).sum() / len(elements))
        labels = np.where(seen & near, labels[labels > 0].take(nearest - 1), labels)
    return replace(scene, photo_masks=np.append(0, ids + 1).astype(np.int32)[labels], background=(red, green, blue))
