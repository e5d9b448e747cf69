"""The per-pixel loops, compiled by Numba. Pixel (x, y) has its centre at (x + 0.5, y + 0.5)."""

import numpy as np
from numba import njit

OVER, GLOW, STAIN, PRESS = range(4)
_kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
f32 = np.float32


@_kernel
def surface_normals(
    paint: np.ndarray, shading: np.ndarray, alpha: np.ndarray, distance: np.ndarray, bumps: np.ndarray, bevel: float
) -> np.ndarray:
    """Assemble sprite pixels. The edge rounds off like a quarter circle of radius `bevel`."""
    height, width = alpha.shape
    pixels = np.zeros((height, width, 8), np.float32)
    for y in range(height):
        up, down = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width):
            left, right = max(x - 1, 0), min(x + 1, width - 1)
            for channel in range(4):
                pixels[y, x, channel] = paint[y, x, channel] * shading[y, x]
            pixels[y, x, 4] = alpha[y, x]
            dx, dy = distance[y, left] - distance[y, right], distance[up, x] - distance[down, x]
            slope = max(1 - distance[y, x] / bevel, 0) / max(np.sqrt(dx * dx + dy * dy), 0.8)
            nx = dx * slope + 0.5 * (bumps[y, left] - bumps[y, right])
            ny = dy * slope + 0.5 * (bumps[up, x] - bumps[down, x])
            shrink = 0.98 / max(np.sqrt(nx * nx + ny * ny), 0.98)
            pixels[y, x, 5], pixels[y, x, 6] = nx * shrink, ny * shrink
    return pixels


@_kernel
def _rows(center_y: float, inverse: np.ndarray, height: int, width: int) -> tuple[int, int]:
    """The canvas rows that a (height, width) picture covers."""
    determinant = abs(inverse[0, 0] * inverse[1, 1] - inverse[0, 1] * inverse[1, 0])
    reach = (abs(inverse[1, 0]) * width + abs(inverse[0, 0]) * height) / (2 * determinant)
    return int(np.floor(center_y - reach)), int(np.ceil(center_y + reach))


@_kernel
def _span(start: float, step: float, limit: float) -> tuple[float, float]:
    """The x for which `start + x * step` lies between 0 and `limit`."""
    if abs(step) < 1e-7:
        return (-1e9, 1e9) if 0 <= start <= limit else (1.0, 0.0)
    first, last = (0.01 - start) / step, (limit - 0.01 - start) / step
    return min(first, last), max(first, last)


@_kernel
def _row(
    y: int, center_x: float, center_y: float, inverse: np.ndarray, height: int, width: int
) -> tuple[int, int, float, float]:
    """The columns of canvas row `y` that fall inside a picture, and the picture's (u, v) at column 0."""
    dx, dy = 0.5 - center_x, y + 0.5 - center_y
    u = inverse[0, 0] * dx + inverse[0, 1] * dy + (width - 1) / 2
    v = inverse[1, 0] * dx + inverse[1, 1] * dy + (height - 1) / 2
    (u_first, u_last), (v_first, v_last) = _span(u, inverse[0, 0], width - 1.01), _span(v, inverse[1, 0], height - 1.01)
    return int(np.ceil(max(u_first, v_first))), int(np.floor(min(u_last, v_last))) + 1, u, v


@_kernel
def cast_shadow(
    canvas: np.ndarray, shadow: np.ndarray, center_x: float, center_y: float, inverse: np.ndarray, strength: float
) -> None:
    height, width = shadow.shape
    top, bottom = _rows(center_y, inverse, height, width)
    flat, source = canvas.reshape(-1), shadow.reshape(-1)
    step_u, step_v = int(inverse[0, 0] * 65536), int(inverse[1, 0] * 65536)
    darkness = f32(256 * strength)
    for y in range(max(top, 0), min(bottom, canvas.shape[0])):
        first, last, u, v = _row(y, center_x, center_y, inverse, height, width)
        first, last = max(first, 0), min(last, canvas.shape[1])
        fixed_u = int((u + first * inverse[0, 0] + 0.5) * 65536)
        fixed_v = int((v + first * inverse[1, 0] + 0.5) * 65536)
        at = np.uint64(3 * (y * canvas.shape[1] + first))
        for _ in range(first, last):
            keep = 256 - np.int32(darkness * source[np.uint64((fixed_v >> 16) * width + (fixed_u >> 16))])
            for channel in range(3):
                flat[at + np.uint64(channel)] = (flat[at + np.uint64(channel)] * keep) >> 8
            fixed_u, fixed_v, at = fixed_u + step_u, fixed_v + step_v, at + np.uint64(3)


@njit(inline="always")
def _bilinear(source: np.ndarray, at: int, stride: int, channel: int, fu: f32, fv: f32) -> float:
    top_left, top_right = source[np.uint64(at + channel)], source[np.uint64(at + channel + 8)]
    low_left, low_right = source[np.uint64(at + stride + channel)], source[np.uint64(at + stride + channel + 8)]
    top, low = top_left + fu * (top_right - top_left), low_left + fu * (low_right - low_left)
    return top + fv * (low - top)


@_kernel
def draw(
    canvas: np.ndarray,
    labels: np.ndarray,
    nearest: np.ndarray,
    pixels: np.ndarray,
    center_x: float,
    center_y: float,
    inverse: np.ndarray,
    shade: np.ndarray,
    blend: int,
    label: int,
    whole: np.ndarray,
) -> None:
    """Light and composite one sprite, and mark the pixels that it covers at least half with `label`.

    `shade` holds the instance colour (3), the gain of fixed colours (3), the light in the sprite's frame (3), relief,
    gloss and opacity. Unless `blend` is OVER, a contested pixel goes to the nearer centre, tracked in `nearest`.
    `whole` receives x0, y0, x1, y1 and the area of the full mask, off-canvas parts included.
    """
    height, width = pixels.shape[:2]
    source, stride, flat = pixels.reshape(-1), 8 * width, canvas.reshape(-1)
    light_x, light_y, light_z, relief, gloss, opacity = shade[6], shade[7], shade[8], shade[9], shade[10], shade[11]
    halfway = f32(1) / np.sqrt(f32(2) + f32(2) * light_z)
    step_u, step_v = f32(inverse[0, 0]), f32(inverse[1, 0])
    x0, y0, x1, y1, area = 1 << 30, 1 << 30, -(1 << 30), -(1 << 30), 0
    top, bottom = _rows(center_y, inverse, height, width)
    for y in range(top, bottom):
        first, last, row_u, row_v = _row(y, center_x, center_y, inverse, height, width)
        first_u, first_v = f32(row_u + first * inverse[0, 0]), f32(row_v + first * inverse[1, 0])
        for x in range(first, last):
            u, v = first_u + f32(x - first) * step_u, first_v + f32(x - first) * step_v
            column, row = int(u), int(v)
            at, fu, fv = row * stride + 8 * column, u - f32(column), v - f32(row)
            alpha = _bilinear(source, at, stride, 4, fu, fv)
            if alpha < f32(0.004):
                continue
            owns = bool(alpha >= f32(0.5))
            if owns:
                x0, y0, x1, y1, area = min(x0, x), min(y0, y), max(x1, x + 1), y + 1, area + 1
            if not (0 <= x < canvas.shape[1] and 0 <= y < canvas.shape[0]):
                continue
            if blend != OVER:
                distance = (u / width - 0.5) ** 2 + (v / height - 0.5) ** 2
                if distance >= nearest[y, x]:
                    owns = False
                    if blend == PRESS:
                        continue
                elif owns:
                    nearest[y, x] = distance
            if owns:
                labels[np.uint64(y), np.uint64(x)] = label

            nx, ny = _bilinear(source, at, stride, 5, fu, fv), _bilinear(source, at, stride, 6, fu, fv)
            nz = np.sqrt(max(f32(1) - nx * nx - ny * ny, f32(0)))
            facing = nx * light_x + ny * light_y + nz * light_z
            lit = f32(1) + relief * (f32(0.7) * max(facing, f32(0)) + f32(0.3) * nz - f32(0.88))
            glint = max(f32(1) - f32(14) * (f32(1) - (facing + nz) * halfway), f32(0))
            glint *= glint
            glint *= glint * gloss * f32(255)
            own = _bilinear(source, at, stride, 3, fu, fv)
            alpha *= opacity
            out = 3 * (y * canvas.shape[1] + x)
            for channel in range(3):
                albedo = _bilinear(source, at, stride, channel, fu, fv) * shade[3 + channel] + own * shade[channel]
                value = min(albedo * lit + glint, f32(255))
                under = f32(flat[np.uint64(out + channel)])
                if blend == GLOW:
                    value += under
                elif blend == STAIN:
                    value *= under * f32(1 / 255)
                mixed = under + alpha * (value - under) + f32(0.5)
                flat[np.uint64(out + channel)] = np.int32(min(max(mixed, f32(0)), f32(255)))
    whole[0], whole[1], whole[2], whole[3], whole[4] = x0, y0, x1, y1, area


@_kernel
def measure(labels: np.ndarray, count: int) -> np.ndarray:
    """(count + 1, 5): x0, y0, x1, y1 and area of each label. Row 0, the background's, is not filled."""
    height, width = labels.shape
    stats = np.zeros((count + 1, 5), np.int64)
    stats[:, 0], stats[:, 1] = width, height
    for y in range(height):
        row, x = labels[y], 0
        while x < width:
            label, start = row[np.uint64(x)], x
            while x < width and row[np.uint64(x)] == label:
                x += 1
            if label:
                stats[label, 0], stats[label, 1] = min(stats[label, 0], start), min(stats[label, 1], y)
                stats[label, 2], stats[label, 3] = max(stats[label, 2], x), y + 1
                stats[label, 4] += x - start
    return stats


@_kernel
def png_rows(labels: np.ndarray) -> np.ndarray:
    """The scanlines of a panoptic PNG: filter type 2, then each byte less the one above it."""
    height, width = labels.shape
    rows, above = np.zeros((height, 1 + 3 * width), np.uint8), np.zeros(width, np.int32)
    for y in range(height):
        row = labels[y]
        rows[y, 0] = 2
        for start in range(0, width, 32):
            changed = 0
            for x in range(np.uint64(start), np.uint64(min(start + 32, width))):
                changed |= row[x] ^ above[x]
            for x in range(start, min(start + 32, width) if changed else start):
                for byte in range(3):
                    rows[y, 1 + 3 * x + byte] = (row[x] >> 8 * byte) - (above[x] >> 8 * byte)
        above = row
    return rows


@_kernel
def expose(image: np.ndarray, gain: np.ndarray, noise: np.ndarray, starts: np.ndarray, strength: int) -> None:
    """In place: image * gain / 128 + noise * strength / 256. Each row reads `noise` from its own start."""
    rows, gains = image.reshape(len(image), -1), gain.reshape(len(image), -1)
    for y in range(len(rows)):
        row, row_gain, row_noise = rows[y], gains[y], noise[starts[y] : starts[y] + rows.shape[1]]
        for x in range(len(row)):
            value = (2 * np.int32(row[x]) * np.int32(row_gain[x]) + np.int32(row_noise[x]) * strength + 128) >> 8
            row[x] = min(max(np.int32(value), np.int32(0)), np.int32(255))
