"""Outlines that follow a curve: worms, arcs and pen strokes."""

import math

import numpy as np

from synthgen.common.draws import Rng, uniform

_ALONG = np.linspace(0, 1, 40)


def worm(extent: tuple[float, float], rng: Rng, pose: Rng) -> np.ndarray:
    """A tube that winds differently in every pose."""
    thickness, taper = uniform(rng, (0.025, 0.09)), uniform(rng, (0.0, 0.6))
    heading = uniform(pose, (0.3, 1.2)) * np.sin(uniform(pose, (2, 8)) * _ALONG + uniform(pose, (0, 7)))
    return _tube(_walk(heading), extent, thickness, taper)


def arc(extent: tuple[float, float], rng: Rng, pose: Rng) -> np.ndarray:
    """From a crescent to a nearly closed C."""
    sweep = uniform(rng, (1.8, 5.2)) * uniform(pose, (0.9, 1.05))
    return _tube(_walk(sweep * (_ALONG - 0.5)), extent, uniform(rng, (0.06, 0.2)), uniform(rng, (0.0, 0.7)))


def stroke(extent: tuple[float, float], pose: Rng) -> np.ndarray:
    """A pen's scribble."""
    turns = np.interp(_ALONG, np.linspace(0, 1, 7), pose.normal(0, 0.35, 7))
    return _tube(_walk(turns.cumsum()), extent, uniform(pose, (0.01, 0.035)), 0.1)


def _walk(heading: np.ndarray) -> np.ndarray:
    """(N, 2) points of equal steps, each in the direction `heading`, in radians from straight down."""
    return np.column_stack([np.sin(heading), np.cos(heading)]).cumsum(0)


def _tube(line: np.ndarray, extent: tuple[float, float], radius: float, taper: float) -> np.ndarray:
    """The polygon around a line that is first fitted into `extent`, so that its thickness stays even."""
    radius = min(radius, 0.3 * min(extent))
    line = line / np.ptp(line, axis=0).clip(1e-6) * (np.array(extent) - 2 * radius)
    tangents = np.gradient(line, axis=0)
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True)
    radii = radius * (1 - taper * (2 * _ALONG - 1) ** 4)
    sideways = tangents[:, ::-1] * (1, -1) * radii[:, None]
    turn = np.linspace(0, math.pi, 8)[1:-1, None]
    head = line[-1] + np.cos(turn) * sideways[-1] + np.sin(turn) * tangents[-1] * radii[-1]
    tail = line[0] - np.cos(turn) * sideways[0] - np.sin(turn) * tangents[0] * radii[0]
    return np.vstack([line + sideways, head, (line - sideways)[::-1], tail])
