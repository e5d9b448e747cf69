"""Outlines of the seven InShape shapes and of the built-in bank's multi-part objects."""

import math
from typing import NamedTuple

import numpy as np

from synthgen.common.draws import Rng, integer, uniform
from synthgen.render import strands

BODY, ACCENT, HOLE = range(3)

_CORNERS = {"triangle": 3, "diamond": 4, "pentagon": 5, "hexagon": 6}
_RIGID = {"box", "ring", "bottle", "needle", "plate", "screw", "nut"}  # these deform little
_TURN = np.linspace(0, 2 * math.pi, 64, endpoint=False)
_CIRCLE = np.stack([np.sin(_TURN), -np.cos(_TURN)], 1)


class Piece(NamedTuple):
    polygon: np.ndarray
    role: int = BODY


def outline(shape: str, extent: tuple[float, float], deform: float, kind_rng: Rng, variant_rng: Rng) -> list[Piece]:
    """Polygons, back to front, whose union is centred and spans exactly `extent`."""
    pieces = _pieces(shape, extent, kind_rng, variant_rng)
    if shape in ("worm", "arc"):
        deform = 0  # their poses already differ, and their polygons are not centred
    if deform:
        waves, phases = variant_rng.normal(0, 1.3, (2, 4)), variant_rng.uniform(0, 7, 4)
        push = variant_rng.normal(0, deform * (0.06 if shape in _RIGID else 0.25), (4, 2))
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
    return _slender_or_concave(shape, extent, accent, rng, pose)


def _slender_or_concave(shape: str, extent: tuple[float, float], accent: int, rng: Rng, pose: Rng) -> list[Piece]:
    match shape:
        case "needle":
            cap = extent[0] * uniform(rng, (0.2, 2.5))  # from a blunt end to a pointed one
            return [Piece(_CIRCLE * (1, cap) + np.sign(_CIRCLE[:, 1:]) * (0, 1 - cap))]
        case "plate":
            return [Piece(_oval(0, 0, 1, 1, uniform(rng, (8, 40))))]
        case "worm":
            return [Piece(strands.worm(extent, rng, pose))]
        case "arc":
            return [Piece(strands.arc(extent, rng, pose))]
        case "stroke":
            return [Piece(strands.stroke(extent, pose))]
        case "rim":
            return [Piece(_oval(0, 0, 1, 1)), Piece(_CIRCLE * uniform(rng, (0.9, 0.98)), HOLE)]
        case "screw":
            head = min(uniform(rng, (0.3, 0.8)) * extent[0], 0.4) * uniform(pose, (0.8, 1.3))
            shaft = _oval(0, 0, uniform(rng, (0.35, 0.65)), 1, uniform(rng, (3, 20)))
            return [Piece(shaft), Piece(_oval(0, head - 1, 1, head, uniform(rng, (2, 6))))]
        case "nut":
            return [*_pieces("hexagon", extent, rng, pose), Piece(_CIRCLE * uniform(rng, (0.35, 0.6)), HOLE)]
        case "leaf":
            across, along = _CIRCLE.T
            width = across * np.abs(across) ** uniform(rng, (0.5, 1.2)) * (1 + uniform(rng, (0, 0.5)) * along)
            return [Piece(np.column_stack([width + pose.normal(0, 0.4) * along**2, along]))]
        case "amoeba":
            tips = pose.uniform(0, 2 * math.pi, (integer(rng, (2, 7)), 1))
            spikes = np.exp(uniform(rng, (6, 40)) * (np.cos(_TURN - tips) - 1)) * pose.uniform(0.2, 1, tips.shape)
            return [Piece(_lumpy(pose, 0.2) * (1 + uniform(rng, (0.4, 1.5)) * spikes.max(0))[:, None])]
        case "crown":
            ragged = np.exp(pose.normal(0, uniform(rng, (0.04, 0.2)), (len(_CIRCLE), 1)))
            return [Piece(_lumpy(pose, 0.15) * ragged)]
        case "cross":
            arms, thickness = integer(rng, (2, 5)), uniform(rng, (0.1, 0.22))
            turns = np.arange(arms) * 2 * math.pi / max(arms, 3) + rng.normal(0, 0.25, arms) + pose.normal(0, 0.1, arms)
            limbs = [Piece(_limb(0, 0, uniform(rng, (0.3, 0.6)), thickness, turn, 4)) for turn in turns]
            return [*limbs, Piece(_CIRCLE * thickness * 1.3)]
        case "bug":
            width = uniform(rng, (0.2, 0.45))
            legs = [
                Piece(_limb(0, y, 0.4, 0.04, side * (1.57 - 1.5 * y + pose.normal(0, 0.2))), accent)
                for side in (-1, 1)
                for y in (-0.3, 0.0, 0.3)
            ]
            return [*legs, Piece(_oval(0, 0.3, width, 0.65)), Piece(_oval(0, -0.5, 0.7 * width, 0.35), accent)]
        case "compound":
            pieces = [Piece(_oval(0, 0, uniform(rng, (0.3, 0.7)), 0.8, 2 * 5 ** rng.random()))]
            for _ in range(integer(rng, (1, 4))):
                x, y = rng.uniform(-1, 1, 2) * (0.3, 0.7) + pose.normal(0, 0.05, 2)
                width, height = rng.uniform(0.15, 0.55, 2)
                lobe = _oval(x, y, width, height, 2 * 5 ** rng.random(), rng.normal(0, 0.6) + pose.normal(0, 0.15))
                pieces.append(Piece(lobe, accent if rng.random() < 0.5 else BODY))
            return pieces
    raise AssertionError(shape)
