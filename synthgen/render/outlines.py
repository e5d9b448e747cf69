"""Outlines of the seven InShape shapes and of the built-in bank's multi-part objects."""

import math
from typing import NamedTuple

import numpy as np

from synthgen.common.draws import Rng, integer, uniform

BODY, ACCENT, HOLE = range(3)

_CORNERS = {"triangle": 3, "diamond": 4, "pentagon": 5, "hexagon": 6}
_TURN = np.linspace(0, 2 * math.pi, 64, endpoint=False)
_CIRCLE = np.stack([np.sin(_TURN), -np.cos(_TURN)], 1)


class Piece(NamedTuple):
    polygon: np.ndarray
    role: int = BODY


def outline(shape: str, extent: tuple[float, float], deform: float, kind_rng: Rng, variant_rng: Rng) -> list[Piece]:
    """Polygons, back to front, whose union is centred and spans exactly `extent`."""
    pieces = _pieces(shape, extent, kind_rng, variant_rng)
    if deform:
        waves, phases = variant_rng.normal(0, 1.3, (2, 4)), variant_rng.uniform(0, 7, 4)
        push = variant_rng.normal(0, deform * (0.06 if shape in ("box", "ring", "bottle") else 0.25), (4, 2))
        pieces = [Piece(polygon + np.sin(polygon @ waves + phases) @ push, role) for polygon, role in pieces]
    corners = np.concatenate([piece.polygon for piece in pieces])
    low, high = corners.min(0), corners.max(0)
    return [Piece(((polygon - low) / (high - low) - 0.5) * extent, role) for polygon, role in pieces]


def _oval(x: float, y: float, width: float, height: float, squareness: float = 2, turn: float = 0) -> np.ndarray:
    points = np.sign(_CIRCLE) * np.abs(_CIRCLE) ** (2 / squareness) * (width, height)
    cos, sin = math.cos(turn), math.sin(turn)
    return points @ np.array([[cos, sin], [-sin, cos]]) + (x, y)


def _limb(x: float, y: float, length: float, thickness: float, turn: float, squareness: float = 2) -> np.ndarray:
    """An oval that starts at (x, y) and points along `turn`, 0 being down."""
    return _oval(x - length * math.sin(turn), y + length * math.cos(turn), thickness, length, squareness, turn)


def _lumpy(rng: Rng, roughness: float) -> np.ndarray:
    orders = np.arange(2, 7)[:, None]
    waves = rng.normal(0, roughness, (5, 1)) / orders * np.cos(orders * _TURN + rng.uniform(0, 7, (5, 1)))
    return _CIRCLE * np.exp(waves.sum(0))[:, None]


def _tapered(taper: float) -> np.ndarray:
    return _CIRCLE * np.stack([1 - taper * _CIRCLE[:, 1], np.ones(len(_CIRCLE))], 1)


def _pieces(shape: str, extent: tuple[float, float], rng: Rng, pose: Rng) -> list[Piece]:
    """`rng` repeats for every variant of a kind; `pose` does not."""
    if shape in _CORNERS:
        angles = np.arange(_CORNERS[shape]) * 2 * math.pi / _CORNERS[shape]
        return [Piece(np.stack([np.sin(angles), -np.cos(angles)], 1))]
    accent = ACCENT if rng.random() < 0.75 else BODY
    match shape:
        case "line" | "rectangle" | "text":
            return [Piece(np.array([[-1.0, -1], [1, -1], [1, 1], [-1, 1]]))]
        case "ellipse" | "ball":
            return [Piece(_CIRCLE)]
        case "blob":
            return [Piece(_lumpy(pose if rng.random() < 0.6 else rng, uniform(rng, (0.05, 0.3))))]
        case "stone":
            corners = integer(rng, (5, 9))
            angles = (np.arange(corners) + pose.uniform(-0.3, 0.3, corners)) * 2 * math.pi / corners
            return [Piece(np.stack([np.sin(angles), -np.cos(angles)], 1))]
        case "bean":
            body = _oval(0, 0, 0.4, 1, uniform(rng, (2, 3)))
            body[:, 0] += uniform(rng, (0.1, 0.8)) * uniform(pose, (0.5, 1.1)) * body[:, 1] ** 2
            return [Piece(body)]
        case "drop":
            return [Piece(_tapered(uniform(rng, (0.1, 0.6))))]
        case "box":
            return [Piece(_oval(0, 0, 1, 1, 4 * 15 ** rng.random()))]
        case "rod":
            shaft = Piece(_oval(0, 0, 1, 1, uniform(rng, (2.5, 10))))
            tip = uniform(rng, (0.15, 0.5))
            return [shaft, Piece(_oval(0, tip - 1, 1.05, tip, 4), accent)] if extent[0] > 0.1 else [shaft]
        case "star":
            lobes = 1 + uniform(rng, (0.05, 0.35)) * np.cos(integer(rng, (3, 9)) * _TURN)
            return [Piece(_CIRCLE * lobes[:, None])]
        case "ring":
            hole = uniform(rng, (0.2, 0.65))
            return [Piece(_oval(0, 0, 1, 1, uniform(rng, (2, 2.6)))), Piece(_CIRCLE * hole, HOLE)]
        case "fruit":
            leaves, length, root = integer(rng, (1, 8)), uniform(rng, (0.12, 0.35)), uniform(pose, (-0.95, -0.2))
            crown = [Piece(_limb(0, root, length, 0.09, turn), ACCENT) for turn in pose.uniform(0, 7, leaves)]
            return [Piece(_tapered(uniform(rng, (0, 0.35)))), *crown[: leaves * (pose.random() < 0.8)]]
        case "bottle":
            neck, cap = uniform(rng, (0.35, 0.9)), uniform(rng, (0.22, 0.58))
            body = _oval(0, cap * 0.9, 1, 1 - cap * 0.9, uniform(rng, (2.2, 8)))
            return [Piece(body), Piece(_oval(0, cap - 1, neck, cap, 8), accent)]
        case "cylinder":
            top = min(0.9, uniform(rng, (0.4, 0.95)) * extent[0] / extent[1])
            side = _CIRCLE * (1, top) + np.sign(_CIRCLE[:, 1:]) * (0, 1 - top)
            return [Piece(side, accent), Piece(_oval(0, top - 1, 1, top))]
        case "pair":
            squareness, rim = uniform(rng, (2, 4)), uniform(rng, (0.7, 0.95))
            frame = [Piece(_oval(x, 0, 0.45, 1, squareness), accent) for x in (-0.53, 0.53)]
            lenses = [Piece(_oval(x, 0, 0.45 * rim, rim, squareness)) for x in (-0.53, 0.53)]
            return [Piece(_oval(0, -0.55, 1, 0.2, 6), accent), *frame, *lenses]
        case "watch":
            face, squareness = extent[0] / extent[1], uniform(rng, (2, 3.5))
            strap = Piece(_oval(0, 0, uniform(rng, (0.45, 0.8)), 1, 8), accent)
            return [strap, Piece(_oval(0, 0, 1, face, squareness), ACCENT), Piece(_oval(0, 0, 0.8, 0.8 * face))]
        case "animal":
            leg, thickness = uniform(rng, (0.2, 0.5)), uniform(rng, (0.06, 0.16))
            legs = [Piece(_limb(x, 0.1, leg, thickness, pose.normal(0, 0.2), 4)) for x in (-0.7, -0.5, 0.45, 0.65)]
            side = 1 if pose.random() < 0.5 else -1
            head = _limb(0.7 * side, -0.15, uniform(rng, (0.3, 0.45)), 0.22, -side * uniform(pose, (0.6, 2.6)))
            return [*legs, Piece(_oval(0, 0, 1, 0.5, 2.5)), Piece(head, accent)]
        case "bird":
            span, width = uniform(rng, (0.4, 0.7)), uniform(rng, (0.12, 0.25))
            wings = [Piece(_limb(0, 0, span, width, side * uniform(pose, (0.9, 2.4))), accent) for side in (-1, 1)]
            return [*wings, Piece(_oval(0, 0.05, 0.17, 0.6, 2, pose.normal(0, 0.3)))]
        case "figure":
            skull = uniform(rng, (0.2, 0.4))
            torso = _oval(0, 0.8 * skull, 1, 1 - 0.8 * skull, uniform(rng, (2, 3.5)))
            return [Piece(torso), Piece(_oval(pose.normal(0, 0.12), skull - 1, 0.55, skull), accent)]
        case "car":
            panes = [
                Piece(_oval(0, y + pose.normal(0, 0.05), 0.85, depth, 4), ACCENT)
                for y, depth in ((-0.3, 0.16), (0.55, 0.1))
            ]
            return [Piece(_oval(0, 0, 1, 1, uniform(rng, (3.5, 6)))), *panes]
    raise AssertionError(shape)
