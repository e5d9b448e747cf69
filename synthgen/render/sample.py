"""One labelled image, and its form as the three members of a shard."""

from dataclasses import dataclass
from typing import Any

import cv2
import msgspec
import numpy as np

from synthgen.common.label_maps import decode_labels, encode_labels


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
        extension = "png" if lossless else "jpg"
        options = [] if lossless else [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality]
        _, encoded = cv2.imencode(f".{extension}", cv2.cvtColor(self.image, cv2.COLOR_RGB2BGR), options)
        record = {"width": width, "height": height, "background": self.background, "objects": self.objects}
        return {
            extension: encoded.tobytes(),
            "mask.png": encode_labels(self.labels),
            "json": msgspec.json.encode(record),
        }

    @classmethod
    def decode(cls, members: dict[str, bytes]) -> "Sample":
        record = msgspec.json.decode(members["json"])
        image = _decode_rgb(members.get("jpg") or members["png"])
        return cls(image, decode_labels(members["mask.png"]), record["objects"], record["background"])


def _decode_rgb(content: bytes) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB)
    if image is None:
        raise ValueError("an image member cannot be decoded")
    return image
