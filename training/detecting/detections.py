"""Detected objects as parallel arrays, with a small soft mask each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import cv2
import numpy as np

from training.networks.masks import diameters

PATCH = 32  # samples along each side of a mask
PATCH_REACH = 1.3  # a mask's window is this many times its box
SAME_BOX = 0.3  # a detection is the object in a drawn box if their intersection over union is above this
_SPARE_REACH = 3  # pixels


@dataclass(frozen=True)
class Detections:
    """N objects, in the pixels of one picture. The arrays of width 0 are filled in by `View.describe`."""

    centers: np.ndarray  # (N, 2) x, y of the visible mask's centroid
    boxes: np.ndarray  # (N, 4) x0, y0, x1, y1
    scores: np.ndarray  # (N,) confidence, 0 to 1
    masks: np.ndarray  # (N, PATCH, PATCH) logits over `windows`
    kinds: np.ndarray  # (N,) an index into a list of kinds
    masses: np.ndarray  # (N,) how many objects the density map puts in the mask
    embeddings: np.ndarray  # (N, 0), or (N, D) unit vectors
    looks: np.ndarray  # (N, 0), or (N, C) the frozen features' means over the mask

    @classmethod
    def of(cls, centers: np.ndarray, boxes: np.ndarray, scores: np.ndarray, masks: np.ndarray) -> "Detections":
        """Single objects of kind 0, not yet described."""
        count = len(scores)
        undescribed = np.zeros((count, 0), np.float32)
        return cls(centers, boxes, scores, masks, np.zeros(count, int), np.ones(count), undescribed, undescribed)

    @classmethod
    def ellipses(cls, boxes: np.ndarray) -> "Detections":
        """Sure objects that fill (N, 4) boxes, for where a user says that one is and the detector sees none."""
        along = ((np.arange(PATCH, dtype=np.float32) + 0.5) / PATCH * 2 - 1) * PATCH_REACH
        masks = np.tile(4 * (1 - np.hypot(along[:, None], along)), (len(boxes), 1, 1))
        return cls.of((boxes[:, :2] + boxes[:, 2:]) / 2, boxes, np.ones(len(boxes)), masks)

    @classmethod
    def empty(cls) -> "Detections":
        return cls.of(np.zeros((0, 2)), np.zeros((0, 4)), np.zeros(0), np.zeros((0, PATCH, PATCH), np.float32))

    @classmethod
    def join(cls, parts: Sequence["Detections"]) -> "Detections":
        parts = [part for part in parts if len(part)] or [cls.empty()]
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: Any) -> "Detections":
        return Detections(*(getattr(self, field.name)[which] for field in fields(self)))

    @property
    def sides(self) -> np.ndarray:
        """(N, 2) width and height of the boxes."""
        return self.boxes[:, 2:] - self.boxes[:, :2]

    @property
    def areas(self) -> np.ndarray:
        """(N,) of the masks. One that is nearly empty counts as a twentieth of its box."""
        fill = np.count_nonzero(self.masks > 0, axis=(1, 2)) * (PATCH_REACH / PATCH) ** 2
        return fill.clip(0.05) * self.sides.prod(1)

    @property
    def sizes(self) -> np.ndarray:
        """(N,) diameters of discs as large as the masks."""
        return diameters(self.areas)

    @property
    def undescribed(self) -> "Detections":
        return Detections.of(self.centers, self.boxes, self.scores, self.masks)

    def of_kind(self, kind: int) -> "Detections":
        """The same objects, all given to `kind`."""
        return replace(self, kinds=np.full(len(self), kind))

    def moved(self, scale: np.ndarray, shift: np.ndarray) -> "Detections":
        """Scaled, then shifted, each by an x and a y."""
        boxes = self.boxes * np.tile(scale, 2) + np.tile(shift, 2)
        return replace(self, centers=self.centers * scale + shift, boxes=boxes)

    def claims_at(self, point: np.ndarray) -> np.ndarray:
        """(N,) each mask's logit at a point x, y. It is positive inside the object."""
        corners = windows(self.boxes)
        places = (point - corners[:, :2]) / (corners[:, 2:] - corners[:, :2]) * PATCH
        columns, rows = places.astype(int).clip(0, PATCH - 1).T
        within = ((places >= 0) & (places < PATCH)).all(1)
        return np.where(within, self.masks[np.arange(len(self)), rows, columns], -np.inf)

    def paint(self, height: int, width: int, pins: Mapping[int, tuple[int, int]] | None = None) -> np.ndarray:
        """(height, width) labels. A contested pixel goes to the stronger claim; every object keeps at least one.

        `pins` gives some objects, by index, a pixel x, y that is theirs whatever the claims.
        """
        labels, strongest = np.zeros((height, width), np.int32), np.zeros((height, width), np.float32)
        corners = windows(self.boxes)
        bounds = np.rint(corners).astype(int).clip(0, [width, height, width, height])
        steps = PATCH / (corners[:, 2:] - corners[:, :2])
        to_masks = np.zeros((len(self), 2, 3))
        to_masks[:, 0, 0], to_masks[:, 1, 1] = steps.T
        to_masks[:, :, 2] = (bounds[:, :2] + 0.5 - corners[:, :2]) * steps - 0.5
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        for index, (left, top, right, bottom) in enumerate(bounds.tolist()):
            if left < right and top < bottom:
                size = right - left, bottom - top
                claim = cv2.warpAffine(self.masks[index], to_masks[index], size, None, flags, cv2.BORDER_REPLICATE)
                area = np.s_[top:bottom, left:right]
                labels[area][claim > strongest[area]] = index + 1
                np.maximum(strongest[area], claim, out=strongest[area])
        for index, (x, y) in (pins or {}).items():
            labels[y, x] = index + 1
        _give_each_a_pixel(labels, self.centers, pins or {})
        return labels


def _give_each_a_pixel(labels: np.ndarray, centers: np.ndarray, pins: Mapping[int, tuple[int, int]]) -> None:
    """An object with no pixel gets a free one near its centre, or else one of its largest neighbour's."""
    areas = np.bincount(labels[labels > 0], minlength=len(centers) + 1)
    for index in np.flatnonzero(areas[1:] == 0):
        x, y = centers[index].astype(int).clip(0, np.array(labels.shape[::-1]) - 1)
        left, top = max(x - _SPARE_REACH, 0), max(y - _SPARE_REACH, 0)
        around = labels[top : y + _SPARE_REACH + 1, left : x + _SPARE_REACH + 1]
        rows, columns = np.indices(around.shape)
        room = np.where(around == 0, labels.size, areas[around]) - 1e-3 * np.hypot(left + columns - x, top + rows - y)
        for pin_x, pin_y in pins.values():
            room[(left + columns == pin_x) & (top + rows == pin_y)] = -1
        spare = np.unravel_index(room.argmax(), around.shape)
        areas[around[spare]] -= 1
        around[spare], areas[index + 1] = index + 1, 1


def windows(boxes: np.ndarray) -> np.ndarray:
    """(N, 4) the rectangles that the masks of these boxes span."""
    margin = (boxes[:, 2:] - boxes[:, :2]) * (PATCH_REACH - 1) / 2
    return boxes + np.hstack([-margin, margin])


def box_overlaps(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    """(N,) intersection over union of (N, 4) boxes with one box, or with (N, 4) others."""
    shared = (np.minimum(boxes[:, 2:], box[..., 2:]) - np.maximum(boxes[:, :2], box[..., :2])).clip(0).prod(1)
    return shared / ((boxes[:, 2:] - boxes[:, :2]).prod(1) + (box[..., 2:] - box[..., :2]).prod(-1) - shared)


def mask_points(boxes: np.ndarray) -> np.ndarray:
    """(N, PATCH, PATCH, 2) x, y of each sample of the masks of these boxes."""
    corners = windows(boxes).astype(np.float32)[:, None, None]
    along = (np.arange(PATCH, dtype=np.float32) + 0.5) / PATCH
    return corners[..., :2] + (corners[..., 2:] - corners[..., :2]) * np.stack(np.meshgrid(along, along), 2)
