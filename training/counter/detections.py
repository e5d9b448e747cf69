"""Detected objects as parallel arrays, with a small soft mask each."""

from dataclasses import dataclass, fields, replace
from typing import Any

import cv2
import numpy as np
from scipy.spatial import KDTree

from synthgen.common.label_maps import measure

PATCH = 32  # samples along each side of a mask
PATCH_REACH = 1.3  # a mask's window is this many times its box
_APART = 0.36  # two centres nearer than this share of the objects' size are one object


@dataclass(frozen=True)
class Detections:
    centers: np.ndarray  # (N, 2) x, y of the visible mask's centroid
    boxes: np.ndarray  # (N, 4) x0, y0, x1, y1
    scores: np.ndarray  # (N,)
    kinds: np.ndarray  # (N,) which exemplars found it
    origins: np.ndarray  # (N,) which pass of the network found it
    masks: np.ndarray  # (N, PATCH, PATCH) logits over `windows`
    embeddings: np.ndarray  # (N, 64), or (N, 0) until they are computed

    @classmethod
    def empty(cls) -> "Detections":
        shapes = (2,), (4,), (), (), (), (PATCH, PATCH), (0,)
        return cls(
            *(np.zeros((0, *shape), int if index in (3, 4) else np.float32) for index, shape in enumerate(shapes))
        )

    @classmethod
    def join(cls, parts: list["Detections"]) -> "Detections":
        parts = [part for part in parts if len(part)] or [cls.empty()]
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: Any) -> "Detections":
        return Detections(*(getattr(self, field.name)[which] for field in fields(self)))

    @property
    def sides(self) -> np.ndarray:
        return self.boxes[:, 2:] - self.boxes[:, :2]

    @property
    def sizes(self) -> np.ndarray:
        return np.sqrt(self.sides.prod(1))

    @property
    def areas(self) -> np.ndarray:
        return (self.masks > 0).mean((1, 2)) * self.sides.prod(1) * PATCH_REACH**2

    def moved(self, scale: np.ndarray, shift: np.ndarray) -> "Detections":
        return replace(
            self, centers=self.centers * scale + shift, boxes=self.boxes * np.tile(scale, 2) + np.tile(shift, 2)
        )

    def distinct(self, across_origins: bool = False, rank: np.ndarray | None = None) -> "Detections":
        """Best first, without those that repeat a better one: its centre is too near for two such objects."""
        ranked = self[np.argsort(-(self.scores if rank is None else rank), kind="stable")]
        sides, sizes = ranked.sides, ranked.sizes
        neighbours = KDTree(ranked.centers).query_ball_point(ranked.centers, _APART * sides.max(1)) if len(self) else []
        thickness = np.sqrt(ranked.areas.clip(1) / sides.prod(1)).clip(0.5, 1)
        kept = np.ones(len(self), bool)
        for index, near in enumerate(neighbours):
            if kept[index] and len(near) > 1:
                near = np.array(near)
                near = near[ranked.origins[near] != ranked.origins[index]] if across_origins else near
                shared = np.sqrt(sides[index] * sides[near]) * thickness[index]
                distance = np.hypot(*((ranked.centers[near] - ranked.centers[index]) / shared).T)
                kept[near[(near > index) & (distance < _APART) & (sizes[near] > sizes[index] / 4)]] = False
        return ranked[kept]

    def repeats(self, others: "Detections") -> np.ndarray:
        """(N,) bool: which of these objects are also among `others`."""
        if not len(self) or not len(others):
            return np.zeros(len(self), bool)
        return KDTree(others.centers).query(self.centers)[0] < _APART / 2 * self.sizes

    def paint(self, height: int, width: int) -> np.ndarray:
        """(height, width) labels. A contested pixel goes to the stronger claim; every object keeps at least one."""
        labels, strongest = np.zeros((height, width), np.int32), np.zeros((height, width), np.float32)
        limit = np.array([width, height])
        for label, (window, mask) in enumerate(zip(windows(self.boxes), self.masks, strict=True), 1):
            (left, top), (right, bottom) = np.rint(window).astype(int).reshape(2, 2).clip(0, limit).tolist()
            if left < right and top < bottom:
                step = PATCH / (window[2:] - window[:2])
                to_mask = np.column_stack([np.diag(step), (np.array([left, top]) + 0.5 - window[:2]) * step - 0.5])
                flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
                claim = cv2.warpAffine(
                    mask, to_mask, (right - left, bottom - top), flags=flags, borderMode=cv2.BORDER_REPLICATE
                )
                area = np.s_[top:bottom, left:right]
                labels[area][claim > strongest[area]] = label
                np.maximum(strongest[area], claim, out=strongest[area])
        areas = measure(labels, len(self))[:, 4]
        for index in np.flatnonzero(areas[1:] == 0):
            x, y = self.centers[index].astype(int).clip(0, limit - 1)
            around = labels[max(y - 2, 0) : y + 3, max(x - 2, 0) : x + 3]
            spare = np.unravel_index(np.where(around == 0, np.inf, areas[around]).argmax(), around.shape)
            areas[around[spare]] -= 1
            around[spare], areas[index + 1] = index + 1, 1
        return labels


def windows(boxes: np.ndarray) -> np.ndarray:
    margin = (boxes[:, 2:] - boxes[:, :2]) * (PATCH_REACH - 1) / 2
    return boxes + np.hstack([-margin, margin])
