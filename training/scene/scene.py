"""A fitted picture: prototypes, their instances, and edits to them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from synthgen.common.errors import InputError
from training.common.geometry import rotation
from training.scene.composition import Composition
from training.scene.elements import Elements, usual_frame
from training.scene.inpainting import erase
from training.scene.storage import read_fit, write_fit

Selection = str | Iterable[int] | None  # a group's name, instance ids, or everything
_LUMA = torch.tensor([0.299, 0.587, 0.114])


class Scene(Composition):
    """Edits return a new scene."""

    def edited_photo(self) -> np.ndarray:
        """The photo with the edits made. Pixels that no edited instance covers or covered stay as they are."""
        changed = np.isin(self.ids, list(self.edited))
        was = np.isin(self.photo_masks, [id + 1 for id in self.edited])
        picture = self.photo
        if was.any():
            ground, hole = erase(self.photo, self.photo_masks, was)
            # Neighbours that were hidden behind what is gone are completed from their prototypes.
            rest = self._with(~changed)
            picture = np.where(hole[..., None], rest._draw(ground, np.ones(len(rest), bool)), self.photo)
        return self._draw(picture, changed)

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

    def group_at(self, x: float, y: float) -> str:
        """The group of the instance at a pixel."""
        height, width = self.labels.shape
        if not (0 <= x < width and 0 <= y < height and self.labels[int(y), int(x)]):
            raise InputError(f"pixel {x:g},{y:g}: no instance is there; decomposition.png shows where they are")
        return self.groups[self.labels[int(y), int(x)] - 1]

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
            raise InputError(f"--scale {factor}: must be between 0.01 and 100")
        return self._changed(self.select(which), inverse=self.elements.inverse / factor)

    def set_appearance(self, value: float, which: Selection = None) -> "Scene":
        if not 0 <= value <= 1:
            raise InputError(f"--appearance {value}: must be between 0 and 1")
        return self._changed(self.select(which), appearance=torch.full((len(self),), float(value)))

    def recolor(self, color: Sequence[float], which: Selection = None) -> "Scene":
        """Give instances this mean RGB (0-255), keeping their light and shade."""
        means = [
            (knots[:, :3] * knots[:, 3:]).sum((0, 2, 3)) / knots[:, 3:].sum().clamp(min=1e-6)
            for knots in self.prototypes
        ]
        brightness = _LUMA @ self.elements.color
        mean = (brightness * F.pad(torch.stack([*means, _LUMA]), (0, 1), value=1)[self.elements.prototype]).sum(1)
        brightness[:, 3] += 0.1
        tinted = torch.tensor(color)[:, None] / 255 * (brightness / (mean[:, None] + 0.1))[:, None]
        return self._changed(self.select(which), color=tinted)

    def duplicate(self, dx: float, dy: float, which: Selection = None) -> "Scene":
        """Copies, shifted and in front of everything, with new ids."""
        copies = self.elements[self.select(which)].resized((1, 1), (dx, dy))
        ids = max(self.ids.max(initial=-1), *self.edited, -1) + 1 + np.arange(len(copies))
        elements = Elements.join([self.elements, copies])
        return replace(self, elements=elements, ids=np.append(self.ids, ids), edited=self.edited | set(ids.tolist()))

    def swap(self, group: str, which: Selection = None, source: "Scene | None" = None) -> "Scene":
        """Show another group's prototype, from this scene or from `source`, at the same places and sizes."""
        donor, scene = self if source is None else source, self
        index = donor._index(group)
        models = donor.elements[donor.select(group)]
        if not len(models):
            raise InputError(f"group {group!r}: has no instances left to take a shape and colour from")
        if donor is not self:
            name = group
            while name in self.names:
                name += "+"
            scene = replace(self, names=[*self.names, name], prototypes=[*self.prototypes, donor.prototypes[index]])
            index = len(self.names)
        left, stretch, right = torch.linalg.svd(torch.linalg.inv(self.elements.inverse))
        shape = usual_frame(models)
        frames = left @ right @ shape * (stretch.prod(1) / shape.det()).sqrt()[:, None, None]
        look = {"color": models.color.mean(0).expand(len(self), 3, 4), "prototype": torch.full((len(self),), index)}
        return scene._changed(self.select(which), inverse=torch.linalg.inv(frames), **look)

    def _index(self, group: str) -> int:
        if group not in self.names:
            raise InputError(
                f"group {group!r}: not in this scene, which has {', '.join(map(repr, self.names)) or 'none'}"
            )
        return self.names.index(group)

    def _with(self, kept: np.ndarray) -> "Scene":
        return replace(self, elements=self.elements[kept], ids=self.ids[kept])

    def _changed(self, chosen: np.ndarray, **values: Tensor) -> "Scene":
        elements = self.elements.detached()
        for name, value in values.items():
            if not value.isfinite().all():
                raise InputError(f"an edit's numbers must be finite; this one makes `{name}` infinite or undefined")
            getattr(elements, name)[chosen] = value[chosen]
        return replace(self, elements=elements, edited=self.edited | set(self.ids[chosen].tolist()))


def load_scene(folder: str | Path) -> Scene:
    return read_fit(Path(folder), Scene)


def assemble(
    photo: np.ndarray, names: list[str], prototypes: list[Tensor], elements: Elements, seen: np.ndarray | None = None
) -> Scene:
    """The scene of a finished fit. `seen` marks pixels known to be object, even where no element reaches."""
    rounded = [(knots.detach().cpu() * 255).round() / 255 for knots in prototypes]  # as they will be stored
    empty = np.zeros(photo.shape[:2], np.int32)
    scene = Scene(photo, empty, (0, 0, 0), names, rounded, elements.detached(), np.arange(len(elements)))
    labels, masks = scene.labels, scene.labels
    bare = (labels == 0).view(np.uint8)
    red, green, blue = (round(value) for value in cv2.mean(photo, bare if bare.any() else None)[:3])
    if seen is not None and labels.any():
        distance, nearest = cv2.distanceTransformWithLabels(bare, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
        near = distance < 0.3 * np.sqrt((labels > 0).sum() / len(elements))
        masks = np.where(seen & near, labels[labels > 0].take(nearest - 1), labels)
    return replace(scene, photo_masks=masks, background=(red, green, blue))
