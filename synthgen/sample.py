"""One labelled image, and its form as the three members of a shard."""

import struct
import zlib
from dataclasses import dataclass
from typing import Any

import cv2
import imagecodecs
import msgspec
import numpy as np

from synthgen.kernels import png_rows


@dataclass(frozen=True)
class Sample:
    image: np.ndarray  # (H, W, 3) uint8 RGB
    labels: np.ndarray  # (H, W) int32: 0 is background, object i is i + 1
    objects: dict[str, list[Any]]  # parallel lists, one entry an object; see docs/format.md
    background: dict[str, str]  # its kind, source and licence

    def __len__(self) -> int:
        return len(self.objects["bbox"])

    @property
    def licenses(self) -> set[str]:
        return {self.background["license"], *self.objects["license"]}

    def encode(self, lossless: bool, jpeg_quality: int) -> dict[str, bytes]:
        """Member contents by file extension."""
        height, width = self.labels.shape
        extension, options = ("png", []) if lossless else ("jpg", [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality])
        record = {"width": width, "height": height, "background": self.background, "objects": self.objects}
        return {
            extension: cv2.imencode(f".{extension}", cv2.cvtColor(self.image, cv2.COLOR_RGB2BGR), options)[1].tobytes(),
            "mask.png": encode_labels(self.labels),
            "json": msgspec.json.encode(record),
        }

    @classmethod
    def decode(cls, members: dict[str, bytes]) -> "Sample":
        record = msgspec.json.decode(members["json"])
        image = _decode_rgb(members.get("jpg") or members["png"])
        return cls(image, decode_labels(members["mask.png"]), record["objects"], record["background"])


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


def _decode_rgb(content: bytes) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB)
    if image is None:
        raise ValueError("an image member cannot be decoded")
    return image
