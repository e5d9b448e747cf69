"""Which planes of a file `channel` and `z` choose."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from synthgen.common.errors import InputError, Keyword
from synthgen.common.rasters.raster import check_choice

Plane = Literal["max"] | int | None  # of a Z stack
_UNNAMED_AXES = "QI"
_MOST_PLAIN_CHANNELS = 64  # multiplexed stains reach about 60; a longer stack is more likely a film


class Axis(NamedTuple):
    code: str  # as in tifffile: C for channels, Z for depth, T for time, Q or I if the file does not say
    size: int


class Choice(NamedTuple):
    planes: list[tuple[int, ...]]  # each an index along every axis; several for a maximum projection
    band: int | None = None  # the sample of each pixel to show, where `channel` was not used up on the axes


def choose_planes(name: str, axes: Sequence[Axis], channel: int | None, z: Plane) -> Choice:
    """`axes` are those along which a file stacks its pictures. Nothing is chosen that the user left open.

    `channel` indexes the channel axis. Without one, it numbers the pages that `z` leaves, or else a pixel's bands.
    """
    stacked = {position: axis for position, axis in enumerate(axes) if axis.size > 1}
    channel_axis = next((position for position, axis in stacked.items() if axis.code == "C"), None)
    depth_axis = next((position for position, axis in stacked.items() if axis.code == "Z"), None)
    unnamed = [position for position, axis in stacked.items() if axis.code in _UNNAMED_AXES]
    if depth_axis is None and z is not None and len(unnamed) == 1 and (channel is None or channel_axis is not None):
        depth_axis = unnamed[0]  # the user says that the plain pages are a Z stack

    indices: list[Sequence[int]] = [[0] for _ in axes]
    still_open = list(stacked)
    if z is not None:
        if depth_axis is None and len(unnamed) > 1:
            raise InputError(f"{name}: does not say which of its axes ({_describe(axes)}) is Z")
        depths = _depths(name, z, 1 if depth_axis is None else axes[depth_axis].size)
        if depth_axis is not None:
            indices[depth_axis] = depths
            still_open.remove(depth_axis)

    numbered = still_open if channel_axis is None else [channel_axis]
    if others := [axes[position] for position in still_open if position not in (*numbered, depth_axis)]:
        raise InputError(
            f"{name}: has the axes {_describe(axes)}, and only a channel and Z can be chosen; "
            f"save each step of {others[0].code} as a file of its own"
        )
    sizes = [axes[position].size for position in numbered]
    lacks_depth = depth_axis in still_open and (channel is None or channel_axis is not None)
    if lacks_depth or (numbered and channel is None):
        raise _ambiguous(name, axes, [axes[position] for position in still_open], channel)
    if numbered and channel is not None:
        check_choice(name, "channel", channel, math.prod(sizes), "pages" if channel_axis is None else "channels")
        for position, index in zip(numbered, np.unravel_index(channel, sizes), strict=True):
            indices[position] = [int(index)]
    return Choice(list(itertools.product(*indices)), None if numbered else channel)


def channel_count(axes: Sequence[Axis], are_grey: bool) -> int:
    """How many values of `channel` give planes that are channels of one picture; 0 if it numbers anything else.

    A short stack of plain grey pages is taken for channels.
    """
    stacked = [axis for axis in axes if axis.size > 1]
    if named := [axis.size for axis in stacked if axis.code == "C"]:
        return named[0]
    is_plain = len(stacked) == 1 and stacked[0].code in _UNNAMED_AXES
    return stacked[0].size if are_grey and is_plain and stacked[0].size <= _MOST_PLAIN_CHANNELS else 0


def _depths(name: str, z: Plane, count: int) -> Sequence[int]:
    if z == "max":
        return range(count)
    if not isinstance(z, int | np.integer):
        raise InputError(Keyword("z"), f" {z!r}: must be max, or a plane's number")
    check_choice(name, "z", z, count, "Z planes")
    return [int(z)]


def _ambiguous(name: str, axes: Sequence[Axis], still_open: list[Axis], channel: int | None) -> InputError:
    """The error that says what the file holds, and how to choose from it."""
    depth = math.prod(axis.size for axis in still_open if axis.code == "Z")
    pages = math.prod(axis.size for axis in still_open) // depth
    advice: list[str] = []
    if pages > 1 and channel is None:
        advice += [" and ", Keyword("channel"), f" 0..{pages - 1}"]
    if depth > 1:
        advice += [" and ", Keyword("z"), f" max or 0..{depth - 1}"]
    named = any(axis.code not in _UNNAMED_AXES and axis.size > 1 for axis in axes)
    holds = f"the axes {_describe(axes)}" if named else f"{pages} pages or channels"
    return InputError(f"{name}: has {holds}; choose with ", *advice[1:])


def _describe(axes: Sequence[Axis]) -> str:
    """Such as "ZCYX (3 Z planes, 2 channels)"."""
    nouns = {"C": "channels", "Z": "Z planes", "T": "time points", "R": "series"}
    stacked = [axis for axis in axes if axis.size > 1]
    sizes = ", ".join(f"{axis.size} {nouns.get(axis.code, 'pages')}" for axis in stacked)
    return f"{''.join(axis.code for axis in stacked)}YX ({sizes})"
