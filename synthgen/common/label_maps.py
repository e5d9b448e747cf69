"""Label maps, in which 0 is background and object i is i + 1: measuring them, and their form as PNG."""

import struct
import zlib

import cv2
import imagecodecs
import numpy as np
from numba import njit

_kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
u64 = np.uint64


@_kernel
def measure(labels: np.ndarray, count: int) -> np.ndarray:
    """(count + 1, 5): x0, y0, x1, y1 and area of each label. Row 0, the background's, is not filled."""
    height, width = labels.shape
    stats = np.zeros((count + 1, 5), np.int64)
    stats[:, 0], stats[:, 1] = width, height
    for y in range(height):
        row, x = labels[y], 0
        while x < width:
            label, start = row[u64(x)], x
            while x < width and row[u64(x)] == label:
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
            for x in range(u64(start), u64(min(start + 32, width))):
                changed |= row[x] ^ above[x]
            for x in range(start, min(start + 32, width) if changed else start):
                for byte in range(3):
                    rows[y, 1 + 3 * x + byte] = (row[x] >> 8 * byte) - (above[x] >> 8 * byte)
        above = row
    return rows


def encode_labels(labels: np.ndarray) -> bytes:
    """A label map as a COCO panoptic PNG: id = R + 256 G + 65536 B."""
    # Put together here because libpng with plain zlib takes longer over a mask than drawing all the objects does.
    header = struct.pack(">IIBBBBB", labels.shape[1], labels.shape[0], 8, 2, 0, 0, 0)
    rows = imagecodecs.zlibng_encode(png_rows(np.ascontiguousarray(labels, np.int32)).ravel(), level=2)  # type: ignore[arg-type]
    chunks = (b"IHDR" + header, b"IDAT" + rows, b"IEND")
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def decode_labels(png: bytes) -> np.ndarray:
    try:
        packed = cv2.cvtColor(imagecodecs.png_decode(png), cv2.COLOR_RGB2RGBA).view("<i4")[..., 0]
    except (imagecodecs.PngError, cv2.error):
        raise ValueError("a mask cannot be decoded") from None
    packed &= 0xFFFFFF
    return packed
