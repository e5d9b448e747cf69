"""Collision tests between placed objects, on a grid so that time stays linear in their number.

A body is a row (x, y, half width, half height, cos, sin). A region is (x, y, half width, half height, is ellipse).
"""

import numpy as np

from synthgen.common.compiling import compiled

_DIRECTIONS = 30


@compiled
def inside(region: np.ndarray, x: float, y: float) -> bool:
    u, v = (x - region[0]) / region[2], (y - region[1]) / region[3]
    return u * u + v * v <= 1 if region[4] else max(abs(u), abs(v)) <= 1


@compiled
def _reach(bodies: np.ndarray, i: int, dx: float, dy: float) -> float:
    """How far body `i`, taken as an ellipse, extends along a unit direction."""
    along = (dx * bodies[i, 4] - dy * bodies[i, 5]) * bodies[i, 2]
    across = (dx * bodies[i, 5] + dy * bodies[i, 4]) * bodies[i, 3]
    return np.sqrt(along * along + across * across)


@compiled
def _cell(position: float, cell_size: float, side: int) -> int:
    return int(np.floor(position / cell_size)) % side


@compiled
def _is_free(
    bodies: np.ndarray, i: int, first: np.ndarray, after: np.ndarray, cell_size: float, spacing: float, rivals: int
) -> bool:
    side = len(first)
    row, column = _cell(bodies[i, 1], cell_size, side), _cell(bodies[i, 0], cell_size, side)
    for neighbour in range(9):
        j = first[(row + neighbour // 3 - 1) % side, (column + neighbour % 3 - 1) % side]
        while j >= 0:
            if j < rivals:
                dx, dy = bodies[j, 0] - bodies[i, 0], bodies[j, 1] - bodies[i, 1]
                distance = np.sqrt(dx * dx + dy * dy) + 1e-12
                dx, dy = dx / distance, dy / distance
                if distance < spacing * (_reach(bodies, i, dx, dy) + _reach(bodies, j, dx, dy)):
                    return False
            j = after[j]
    return True


@compiled
def settle(
    bodies: np.ndarray, fixed: int, candidates: np.ndarray, region: np.ndarray, spacing: float, rule: str
) -> np.ndarray:
    """Position `bodies[fixed:]` in place around the first `fixed`, and say which found room.

    `spacing` scales the distance at which two bodies touch. The rules:
    "scatter": each body takes the next free one of `candidates`.
    "slots": body i may take only candidate i, and minds only the fixed bodies.
    "grow": each body leans on an earlier one, starting from the first free candidate.
    """
    scatter, slots = rule == "scatter", rule == "slots"
    cell_size = 2 * bodies[:, 2:4].max() * max(spacing, 0.1)
    side = min(max(int(2 / cell_size), 3), 256)
    first = np.full((side, side), -1)
    after = np.full(len(bodies), -1)
    placed = np.zeros(len(bodies), np.bool_)
    cursor, parent = 0, fixed
    for i in range(len(bodies)):
        found = i < fixed
        while not found and not scatter and not slots and parent < i:
            phase = candidates[i % len(candidates), 0] * 1000
            for step in range(_DIRECTIONS if placed[parent] else 0):
                angle = phase + step * 2 * np.pi / _DIRECTIONS
                dx, dy = np.cos(angle), np.sin(angle)
                distance = 1.001 * spacing * (_reach(bodies, i, dx, dy) + _reach(bodies, parent, dx, dy))
                bodies[i, 0], bodies[i, 1] = bodies[parent, 0] + distance * dx, bodies[parent, 1] + distance * dy
                found = inside(region, bodies[i, 0], bodies[i, 1])
                found = found and _is_free(bodies, i, first, after, cell_size, spacing, i)
                if found:
                    break
            if not found:
                parent += 1
        stop = min(i - fixed + 1, len(candidates)) if slots else len(candidates)
        while not found and cursor < stop:
            bodies[i, 0], bodies[i, 1] = candidates[cursor, 0], candidates[cursor, 1]
            cursor += 1
            found = inside(region, bodies[i, 0], bodies[i, 1])
            found = found and _is_free(bodies, i, first, after, cell_size, spacing, fixed if slots else i)
        if found:
            placed[i] = True
            row, column = _cell(bodies[i, 1], cell_size, side), _cell(bodies[i, 0], cell_size, side)
            after[i] = first[row, column]
            first[row, column] = i
    return placed[fixed:]
