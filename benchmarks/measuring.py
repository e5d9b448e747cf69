"""Time and peak memory of a command, and pictures to time it on."""

import contextlib
import os
import subprocess
import sys
import time
from typing import NamedTuple

import cv2
import numpy as np
import psutil

SYNTHGEN, REPEATS = [sys.executable, "-m", "synthgen"], [sys.executable, "-m", "training.run"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # of the largest process
    output: str


def measure(*command: object, cores: int | None = None) -> Cost:
    def pin() -> None:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])

    start, peak = time.perf_counter(), 0
    words, pipe = list(map(str, command)), subprocess.PIPE
    with psutil.Popen(words, stdout=pipe, stderr=pipe, text=True, preexec_fn=pin if cores else None) as process:
        while True:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, *(member.memory_info().rss for member in [process, *process.children()]))
            with contextlib.suppress(subprocess.TimeoutExpired):
                output, errors = process.communicate(timeout=0.1)
                break
        if process.poll():
            raise SystemExit(f"{' '.join(words)}: {errors}")
    return Cost(time.perf_counter() - start, peak / 1e6, output)


def seeds(columns: int, rows: int, pitch: int = 49) -> np.ndarray:
    """A picture of `columns * rows` shaded ovals, drawn without synthgen."""
    rng = np.random.default_rng(0)
    image = np.full((rows * pitch, columns * pitch, 3), (205, 210, 215), np.uint8)
    for place in np.ndindex(columns, rows):
        center = ((np.add(place, 0.5) + rng.uniform(-0.1, 0.1, 2)) * pitch).astype(int).tolist()
        angle, color = rng.uniform(0, 180), rng.normal((140, 90, 50), 6)
        for size, light in ((1, 0.8), (0.8, 1), (0.4, 1.15)):
            axes = round(0.37 * pitch * size), round(0.25 * pitch * size)
            cv2.ellipse(image, center, axes, angle, 0, 360, (color * light).tolist(), -1, cv2.LINE_AA)
    return cv2.GaussianBlur(image, (0, 0), 1)
