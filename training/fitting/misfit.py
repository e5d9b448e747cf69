"""The fast fit's loss and its gradients, in one compiled pass over the pixels that elements cover.

It draws what `Raster` draws. Written out by hand because autograd spends most of a step on intermediate tensors.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from synthgen.common.compiling import kernel
from training.scene.elements import Elements
from training.scene.renderer import lower_knots

# Without these types Numba would compute in float64, and check each index for a sign.
f32: TypeAlias = np.float32
u64: TypeAlias = np.uint64
# A pixel's channels: red, green and blue; how much of it its true owner shows; and how much other objects do.
_CHANNELS = 5


class Target(NamedTuple):
    """What the elements should draw."""

    picture: np.ndarray  # (H, W, 3) float32 in 0-1
    background: np.ndarray  # likewise: what shows where no element is
    labels: np.ndarray  # (H, W) int32: each pixel's true owner
    mask_weight: float  # of the squared error in owners, beside half the mean squared error in colours


def misfit(target: Target, elements: Elements, ids: Tensor, knots: Tensor, counts: list[int]) -> Tensor:
    """The error, summed over the pixels, less that of the bare background.

    `knots` is (K, S, S, 4) RGBA with a transparent edge: all prototypes, of `counts` knots each. The (N,) `ids` are
    the elements' labels, or 0 for those that own nothing.
    """
    lower, blend = lower_knots(counts, elements)
    return _Misfit.apply(target, ids, lower.long(), knots, blend, elements.center, elements.inverse, elements.color)


class _Misfit(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, target: Target, ids: Tensor, lower: Tensor, *learned: Tensor) -> Tensor:
        values = tuple(tensor.detach().contiguous().numpy() for tensor in learned)
        gradients = tuple(np.zeros_like(array) for array in values)
        _, _, center, inverse, _ = values
        reach = np.abs(np.linalg.inv(inverse)).sum(2)
        limit = target.labels.shape[::-1]
        boxes = np.hstack([np.floor(center - reach).clip(0, limit), np.ceil(center + reach).clip(0, limit)]).astype(int)
        loss = _loss_and_gradients(*target, ids.numpy(), lower.numpy(), boxes, values, gradients)
        context.gradients = gradients
        return torch.tensor(loss, dtype=torch.float32)

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, None, *(torch.from_numpy(gradient).mul_(outer[0]) for gradient in context.gradients)


@kernel
def _loss_and_gradients(
    picture: np.ndarray,
    background: np.ndarray,
    labels: np.ndarray,
    mask_weight: float,
    ids: np.ndarray,
    lower: np.ndarray,
    boxes: np.ndarray,
    values: tuple[np.ndarray, ...],
    gradients: tuple[np.ndarray, ...],
) -> float:
    """A fragment is one element on one pixel. They are drawn from back to front, and then undone in reverse."""
    knots, blend, center, inverse, color = values
    d_knots, d_blend, d_center, d_inverse, d_color = gradients
    count, side, width = len(ids), knots.shape[1], labels.shape[1]
    flat_knots, d_flat_knots = knots.reshape(len(knots), -1), d_knots.reshape(len(knots), -1)
    owners, wanted, bare = labels.ravel(), picture.reshape(-1, 3), background.reshape(-1, 3)

    most = ((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])).sum()
    pixel_of, under = np.empty(most, np.uint32), np.empty((most, _CHANNELS), f32)
    offset_of, first = np.empty((most, 2), f32), np.zeros(count + 1, np.int64)
    canvas, drawn = np.empty((len(owners), _CHANNELS), f32), np.zeros(len(owners), np.bool_)
    texels, d_texels = np.empty(side * side * 4, f32), np.empty(side * side * 4, f32)
    half, last, row = f32(side / 2), f32(side - 1), u64(4 * side)

    fragment = u64(0)
    for element in range(count):
        _blend(flat_knots[lower[element]], flat_knots[lower[element] + 1], blend[element], texels)
        pose, tint, label = inverse[element], color[element], ids[element]
        for y in range(boxes[element, 1], boxes[element, 3]):
            for x in range(boxes[element, 0], boxes[element, 2]):
                dx, dy = f32(x) + f32(0.5) - center[element, 0], f32(y) + f32(0.5) - center[element, 1]
                u, v = _texel_place(pose, dx, dy, half)
                if not (0 <= u < last and 0 <= v < last):
                    continue
                at, across, down = _cell(u, v, row)
                alpha = _sample(texels, at + u64(3), row, across, down)[0]
                red = _sample(texels, at, row, across, down)[0]
                green = _sample(texels, at + u64(1), row, across, down)[0]
                blue = _sample(texels, at + u64(2), row, across, down)[0]
                pixel = u64(y * width + x)
                if not drawn[pixel]:
                    drawn[pixel] = True
                    for channel in range(_CHANNELS):
                        canvas[pixel, channel] = bare[pixel, channel] if channel < 3 else 0
                shown = _shown(tint, red, green, blue, label, owners[pixel])
                for channel in range(_CHANNELS):
                    under[fragment, channel] = canvas[pixel, channel]
                    canvas[pixel, channel] += alpha * (shown[channel] - canvas[pixel, channel])
                pixel_of[fragment], offset_of[fragment, 0], offset_of[fragment, 1] = pixel, dx, dy
                fragment += u64(1)
        first[element + 1] = fragment

    # From here on the canvas holds the loss's gradient, for the picture as it was before the fragments yet to undo.
    loss, weight = 0.0, f32(mask_weight)
    for number in range(len(owners)):
        pixel = u64(number)
        if drawn[pixel]:
            for channel in range(3):
                error = canvas[pixel, channel] - wanted[pixel, channel]
                loss += (error**2 - (bare[pixel, channel] - wanted[pixel, channel]) ** 2) / 6
                canvas[pixel, channel] = error / f32(3)
            owned = f32(owners[pixel] > 0)
            missing, intruding = canvas[pixel, 3] - owned, canvas[pixel, 4]
            loss += weight * (missing**2 + intruding**2 - owned)
            canvas[pixel, 3], canvas[pixel, 4] = f32(2) * weight * missing, f32(2) * weight * intruding

    for element in range(count - 1, -1, -1):
        below, above = flat_knots[lower[element]], flat_knots[lower[element] + 1]
        _blend(below, above, blend[element], texels)
        d_texels[:] = 0
        pose, tint, d_tint, label = inverse[element], color[element], d_color[element], ids[element]
        sum_u = sum_v = u_by_x = u_by_y = v_by_x = v_by_y = f32(0)
        for number in range(first[element], first[element + 1]):
            fragment = u64(number)
            pixel, dx, dy = pixel_of[fragment], offset_of[fragment, 0], offset_of[fragment, 1]
            u, v = _texel_place(pose, dx, dy, half)
            at, across, down = _cell(u, v, row)
            samples = (
                _sample(texels, at, row, across, down),
                _sample(texels, at + u64(1), row, across, down),
                _sample(texels, at + u64(2), row, across, down),
                _sample(texels, at + u64(3), row, across, down),
            )
            red, green, blue, alpha = samples[0][0], samples[1][0], samples[2][0], samples[3][0]
            shown = _shown(tint, red, green, blue, label, owners[pixel])
            d_red = d_green = d_blue = d_alpha = f32(0)
            for channel in range(_CHANNELS):
                pull = canvas[pixel, channel]
                d_alpha += pull * (shown[channel] - under[fragment, channel])
                canvas[pixel, channel] = pull * (f32(1) - alpha)
                if channel < 3:
                    pull *= alpha
                    d_red += pull * tint[channel, 0]
                    d_green += pull * tint[channel, 1]
                    d_blue += pull * tint[channel, 2]
                    d_tint[channel, 0] += pull * red
                    d_tint[channel, 1] += pull * green
                    d_tint[channel, 2] += pull * blue
                    d_tint[channel, 3] += pull
            d_u = d_v = f32(0)
            pulls = d_red, d_green, d_blue, d_alpha
            for channel in range(4):
                d_u += pulls[channel] * samples[channel][1]
                d_v += pulls[channel] * samples[channel][2]
                _spread(d_texels, at + u64(channel), row, across, down, pulls[channel])
            sum_u, u_by_x, u_by_y = sum_u + d_u, u_by_x + d_u * dx, u_by_y + d_u * dy
            sum_v, v_by_x, v_by_y = sum_v + d_v, v_by_x + d_v * dx, v_by_y + d_v * dy
        d_inverse[element, 0, 0], d_inverse[element, 0, 1] = half * u_by_x, half * u_by_y
        d_inverse[element, 1, 0], d_inverse[element, 1, 1] = half * v_by_x, half * v_by_y
        d_center[element, 0] = -half * (sum_u * pose[0, 0] + sum_v * pose[1, 0])
        d_center[element, 1] = -half * (sum_u * pose[0, 1] + sum_v * pose[1, 1])
        d_below, d_above = d_flat_knots[lower[element]], d_flat_knots[lower[element] + 1]
        d_blend[element] = _unblend(below, above, blend[element], d_texels, d_below, d_above)
    return loss


@kernel
def _blend(below: np.ndarray, above: np.ndarray, share: f32, out: np.ndarray) -> None:
    for index in range(len(out)):
        out[index] = below[index] + share * (above[index] - below[index])


@kernel
def _unblend(
    below: np.ndarray, above: np.ndarray, share: f32, d_out: np.ndarray, d_below: np.ndarray, d_above: np.ndarray
) -> f32:
    """Add the gradient of `_blend` to that of both knots, and return that of the share."""
    d_share = f32(0)
    for index in range(len(d_out)):
        d_share += d_out[index] * (above[index] - below[index])
    for index in range(len(d_out)):
        d_below[index] += (f32(1) - share) * d_out[index]
    for index in range(len(d_out)):
        d_above[index] += share * d_out[index]
    return d_share


@kernel
def _texel_place(pose: np.ndarray, dx: f32, dy: f32, half: f32) -> tuple[f32, f32]:
    """Of an offset from an element's centre, with texels' centres at whole numbers."""
    middle = half - f32(0.5)
    return (pose[0, 0] * dx + pose[0, 1] * dy) * half + middle, (pose[1, 0] * dx + pose[1, 1] * dy) * half + middle


@kernel
def _cell(u: f32, v: f32, row: u64) -> tuple[u64, f32, f32]:
    """The flat index of the texel above and left of a place, and how far the place is across and down from it."""
    column, line = min(int(u), int(row) // 4 - 2), min(int(v), int(row) // 4 - 2)
    return u64(line) * row + u64(4 * column), u - f32(column), v - f32(line)


@kernel
def _sample(texels: np.ndarray, at: u64, row: u64, across: f32, down: f32) -> tuple[f32, f32, f32]:
    """One channel's bilinear value, and its slopes across and down."""
    top_slope, bottom_slope = texels[at + u64(4)] - texels[at], texels[at + row + u64(4)] - texels[at + row]
    top, bottom = texels[at] + across * top_slope, texels[at + row] + across * bottom_slope
    return top + down * (bottom - top), top_slope + down * (bottom_slope - top_slope), bottom - top


@kernel
def _spread(d_texels: np.ndarray, at: u64, row: u64, across: f32, down: f32, pull: f32) -> None:
    """Add the gradient of `_sample`'s value."""
    bottom = pull * down
    top = pull - bottom
    d_texels[at] += top - top * across
    d_texels[at + u64(4)] += top * across
    d_texels[at + row] += bottom - bottom * across
    d_texels[at + row + u64(4)] += bottom * across


@kernel
def _shown(tint: np.ndarray, red: f32, green: f32, blue: f32, label: int, owner: int) -> tuple[f32, ...]:
    """A fragment's value in each of a pixel's channels."""
    return (
        tint[0, 0] * red + tint[0, 1] * green + tint[0, 2] * blue + tint[0, 3],
        tint[1, 0] * red + tint[1, 1] * green + tint[1, 2] * blue + tint[1, 3],
        tint[2, 0] * red + tint[2, 1] * green + tint[2, 2] * blue + tint[2, 3],
        f32(label > 0 and label == owner),
        f32(label > 0 and label != owner),
    )
