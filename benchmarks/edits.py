"""Edits of objects that are staged on known grounds: python benchmarks/edits.py [GROUND_PHOTO ...]

It uses only calls that version 0.1.0 had, so that the same script measures that version.
"""

import sys
import time
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from skimage import data

import training
from training.evaluation.likeness import lpips, psnr

COLUMNS, ROWS = 5, 4


class Stage(NamedTuple):
    ground: np.ndarray
    photo: np.ndarray
    labels: np.ndarray  # of the pixels that are more than half object
    solid: np.ndarray  # the pixels that are all object
    boxes: list[list[int]]


def weave(width: int, height: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    xs, ys = np.meshgrid(np.arange(width), np.arange(height))
    along, across = (0.99 * xs + 0.14 * ys) / 4.3, (0.99 * ys - 0.14 * xs) / 3.7
    threads = np.where(np.sin(along / 2) * np.sin(across / 2) > 0, np.cos(along), np.cos(across))
    light = 1 - 0.2 * xs / width
    cloth = ((150, 140, 115) + 40 * threads[..., None]) * light[..., None] + rng.normal(0, 3, (height, width, 3))
    return cloth.clip(0, 255).astype(np.uint8)


def stage(ground: np.ndarray, shadow: float = 0.4) -> Stage:
    """20 red and orange shapes, each with its own part of a photo as a pattern, and with a soft shadow."""
    rng = np.random.default_rng(1)
    height, width = ground.shape[:2]
    radius = round(min(width / COLUMNS, height / ROWS) / 5)
    reach, pattern = 2 * radius, cv2.cvtColor(data.astronaut(), cv2.COLOR_RGB2GRAY)
    photo, boxes = ground.astype(np.float32), []
    labels, solid = np.zeros((height, width), np.int32), np.zeros((height, width), bool)
    dx, dy = np.meshgrid(*[np.arange(-reach, reach) + 0.5] * 2)
    for index in range(COLUMNS * ROWS):
        x = round((index % COLUMNS + rng.uniform(0.45, 0.55)) * width / COLUMNS)
        y = round((index // COLUMNS + rng.uniform(0.45, 0.55)) * height / ROWS)
        outline = radius * (1 + 0.1 * np.cos(3 * np.arctan2(dy, dx) + rng.uniform(0, 7)))
        alpha = (outline - np.hypot(dx, dy) + 0.5).clip(0, 1).astype(np.float32)
        left, top = rng.integers(0, 400, 2)
        detail = cv2.resize(pattern[top : top + 110, left : left + 110], alpha.shape)[..., None] / 255
        colors = (170, 30, 35) + detail * (70, 130, 40)
        cast = np.roll(cv2.GaussianBlur(alpha, (0, 0), radius / 10), (radius // 4, radius // 6), (0, 1))
        area = np.s_[y - reach : y + reach, x - reach : x + reach]
        photo[area] *= 1 - shadow * cast[..., None]
        photo[area] += alpha[..., None] * (colors - photo[area])
        labels[area][alpha > 0.5], solid[area] = index + 1, solid[area] | (alpha == 1)
        boxes.append([x - radius, y - radius, x + radius, y + radius])
    return Stage(ground, photo.round().clip(0, 255).astype(np.uint8), labels, solid, boxes)


def fit(staged: Stage) -> "training.Scene":
    return training.fit(staged.photo, staged.boxes[:3])


def fine_detail(picture: np.ndarray, where: np.ndarray) -> float:
    """The standard deviation of what a blur of 1.5 pixels takes away."""
    grey = picture.mean(2)
    return float((grey - cv2.GaussianBlur(grey, (0, 0), 1.5))[where].std())


def figures(staged: Stage, scene: "training.Scene") -> dict[str, float]:
    hole, emptied = staged.labels > 0, scene.remove().edited_photo()
    step = (staged.boxes[0][2] - staged.boxes[0][0]) // 2
    moved = np.roll(scene.move(step, step).edited_photo(), (-step, -step), (0, 1))
    inner = cv2.erode(hole.view(np.uint8), np.ones((9, 9))).view(bool)
    windows = [np.s_[top:bottom, left:right] for left, top, right, bottom in staged.boxes]
    return {
        "moved, dB": psnr(moved[staged.solid], staged.photo[staged.solid]),
        "hole, dB": psnr(emptied[hole], staged.ground[hole]),
        "detail": fine_detail(emptied, inner) / fine_detail(staged.ground, inner),
        "LPIPS": float(np.mean([lpips(emptied[window], staged.ground[window]) for window in windows[::2]])),
    }


def grounds(photos: list[str]) -> dict[str, np.ndarray]:
    found = {"weave": weave(800, 640)}
    for name, tint in (("grass", (0.6, 1, 0.45)), ("gravel", (0.95, 0.95, 0.9)), ("brick", (0.9, 0.95, 1))):
        found[name] = (getattr(data, name)()[..., None] * tint).astype(np.uint8)
    return found | {Path(photo).stem: cv2.imread(photo, cv2.IMREAD_COLOR_RGB) for photo in photos}


if __name__ == "__main__":
    for name, ground in grounds(sys.argv[1:]).items():
        staged = stage(ground)
        scene = fit(staged)
        print(
            name,
            f"{len(scene)} objects",
            *(f"{key} {value:.3g}" for key, value in figures(staged, scene).items()),
            sep="; ",
        )
    scene = fit(stage(cv2.resize(weave(2000, 1500), (4000, 3000))))
    start = time.perf_counter()
    scene.remove().edited_photo()
    print(f"Removing {len(scene)} objects at 12 megapixels took {time.perf_counter() - start:.1f} s.")
