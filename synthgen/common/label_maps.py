"""Label maps, in which 0 is background and object i is i + 1: measuring them, and their form as PNG."""

import struct
import zlib

import cv2
import imagecodecs
import numpy as np

from synthgen.common.compiling import kernel

u64 = np.uint64  # an unsigned index spares Numba the check for a negative one


@kernel
def measure(labels: np.ndarray, count: int) -> np.ndarray:
    """(count + 1, 5): x0, y0, x1, y1 and area, in pixels, of each label of an (H, W) map. Row 0 is not filled."""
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


@kernel
def _png_rows(labels: np.ndarray) -> np.ndarray:
    """The scanlines of a panoptic PNG: filter type 2, then each byte less the one above it."""
    height, width = labels.shape
    rows, above = np.zeros((height, 1 + 3 * width), np.uint8), np.zeros(width, np.int32)
    for y in range(height):
        row = labels[y]
        rows[y, 0] = 2
        for start in range(0, width, 32):
            changed = 0  # most stretches repeat the row above, and their bytes stay zero
            for x in range(u64(start), u64(min(start + 32, width))):
                changed |= row[x] ^ above[x]
            if not changed:
                continue
            for x in range(start, min(start + 32, width)):
                for byte in range(3):
                    rows[y, 1 + 3 * x + byte] = (row[x] >> 8 * byte) - (above[x] >> 8 * byte)
        above = row
    return rows


def encode_labels(labels: np.ndarray) -> bytes:
    """An (H, W) label map as a COCO panoptic PNG: id = R + 256 G + 65536 B.

    Put together here because a 512 px mask takes 0.4 ms, against 1.1 ms with imagecodecs, 1.4 with OpenCV and 3.0 with
    Pillow. With the fastest of those, generating inshape or coco-repeat takes 15% more CPU time.
    """
    height, width = labels.shape
    bit_depth, rgb_color_type = 8, 2
    header = struct.pack(">IIBBBBB", width, height, bit_depth, rgb_color_type, 0, 0, 0)
    scanlines = _png_rows(np.ascontiguousarray(labels, np.int32)).ravel()
    compressed = bytes(imagecodecs.zlibng_encode(scanlines.data, level=2))
    return b"\x89PNG\r\n\x1a\n" + _chunk(b"IHDR", header) + _chunk(b"IDAT", compressed) + _chunk(b"IEND", b"")


def _chunk(name: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))


def decode_labels(png: bytes) -> np.ndarray:
    """The (H, W) int32 label map of a panoptic PNG."""
    try:
        packed = cv2.cvtColor(imagecodecs.png_decode(png), cv2.COLOR_RGB2RGBA).view("<i4")[..., 0]
    except (imagecodecs.PngError, cv2.error):
        raise ValueError("a mask cannot be decoded") from None
    packed &= 0xFFFFFF
    return packed
