"""A fitted picture: prototypes, their instances, and edits to them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from synthgen.common.errors import InputError
from training.common.geometry import rotation, tiles
from training.scene.elements import Elements, usual_frame
from training.scene.inpainting import erase
from training.scene.renderer import Raster

Selection = str | Iterable[int] | None  # a group's name, instance ids, or everything
_BLOCK = 768  # pixels rendered at once, which bounds memory
_LUMA = torch.tensor([0.299, 0.587, 0.114])


@dataclass(frozen=True, eq=False)
class Scene:
    """Edits return a new scene. Instances are stored from back to front, and keep their `ids` through edits."""

    photo: np.ndarray  # (H, W, 3) uint8; only edits and `photo_masks` depend on it, never `render`
    photo_masks: np.ndarray  # (H, W): 1 + the id of the instance that the photo shows at each pixel, or 0
    background: tuple[int, int, int]
    names: list[str]
    prototypes: list[Tensor]  # (knots, 4, 64, 64) RGBA in 0-1, one for each name
    elements: Elements
    ids: np.ndarray
    edited: frozenset[int] = frozenset()  # ids that no longer are as the photo shows them

    def __len__(self) -> int:
        return len(self.elements)

    @property
    def centers(self) -> np.ndarray:
        return self.elements.center.numpy().copy()

    @property
    def groups(self) -> list[str]:
        return [self.names[index] for index in self.elements.prototype.tolist()]

    @property
    def counts(self) -> dict[str, int]:
        return dict(
            zip(self.names, np.bincount(self.elements.prototype, minlength=len(self.names)).tolist(), strict=True)
        )

    @cached_property
    def labels(self) -> np.ndarray:
        """(H, W): i + 1 where instance i is the topmost whose opacity passes a half, else 0."""
        labels = np.zeros(self.photo.shape[:2], np.int32)
        for window, raster, elements, members in self._blocks():
            labels[window] = np.append(0, members + 1)[raster.labels(self.prototypes, elements)[0].numpy()]
        return labels

    def render(self) -> np.ndarray:
        """All instances over one uniform colour, from the fitted parameters alone."""
        return self._draw(np.full(self.photo.shape, self.background, np.uint8), np.ones(len(self), bool))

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

    def _blocks(self) -> Iterator[tuple[tuple[slice, slice], Raster, Elements, np.ndarray]]:
        center, reach = self.centers, self.elements.reach.numpy()
        for (left, top, right, bottom), _ in tiles(self.photo.shape[1], self.photo.shape[0], _BLOCK, 0):
            members = np.flatnonzero(((center + reach > (left, top)) & (center - reach < (right, bottom))).all(1))
            if len(members):
                elements = self.elements[members].resized((1, 1), (-left, -top))
                yield np.s_[top:bottom, left:right], Raster(elements, bottom - top, right - left), elements, members

    def _draw(self, under: np.ndarray, shown: np.ndarray) -> np.ndarray:
        """The `shown` instances over a picture. The others are taken to be in it already, and only hide these."""
        picture = under.copy()
        for window, raster, elements, members in self._blocks():
            weight = torch.from_numpy(shown[members]).float()
            if weight.any():
                lit = replace(elements, color=elements.color * weight[:, None, None])
                layer = raster.render(self.prototypes, lit, torch.zeros(1, 4, *raster.shape[1:]), weight[:, None])
                color, cover = np.split(layer[0].permute(1, 2, 0).numpy(), [3], axis=2)
                picture[window] = (255 * color + (1 - cover) * under[window]).round().clip(0, 255)
        return picture

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        from training.scene.storage import save_scene

        save_scene(self, Path(folder), overwrite)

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
    finished = replace(scene, photo_masks=masks, background=(red, green, blue))
    vars(finished)["labels"] = labels
    return finished
