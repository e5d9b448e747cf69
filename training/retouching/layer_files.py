"""Layers as files that image editors open: OpenRaster (GIMP, Krita, MyPaint) and PSD."""

import io
import re
import zipfile
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from synthgen.common.drawing import encode_picture, shrink_to
from synthgen.common.errors import InputError

SUFFIXES = ".ora", ".psd"
_PSD_LONGEST_SIDE, _PSD_MOST_LAYERS = 30_000, 8_000  # Photoshop's limits
_THUMBNAIL = 256  # pixels, as OpenRaster asks
_NOT_IN_XML = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


class Layer(NamedTuple):
    name: str
    left: int
    top: int
    pixels: np.ndarray  # (h, w, 4) uint8


def encode_layers(layers: Sequence[Layer], merged: np.ndarray, suffix: str, profile: bytes | None = None) -> bytes:
    """The content of a file with one of `SUFFIXES`. Layers go from back to front; `merged` is (H, W, 3) uint8."""
    named = [layer._replace(name=_NOT_IN_XML.sub(" ", layer.name)[-255:]) for layer in layers]
    return (_openraster if suffix == ".ora" else _photoshop)(named, merged, profile)


def _openraster(layers: Sequence[Layer], merged: np.ndarray, profile: bytes | None) -> bytes:
    """The format is a zip of PNGs with a list of them: openraster.org/baseline."""
    image = ElementTree.Element("image", version="0.0.5", w=str(merged.shape[1]), h=str(merged.shape[0]))
    stack = ElementTree.SubElement(image, "stack")
    files = {"mimetype": b"image/openraster"}
    for number, layer in reversed(list(enumerate(layers))):
        source = f"data/{number}.png"
        ElementTree.SubElement(stack, "layer", name=layer.name, src=source, x=str(layer.left), y=str(layer.top))
        files[source] = encode_picture(layer.pixels, ".png", profile)
    files["stack.xml"] = ElementTree.tostring(image, "utf-8", xml_declaration=True)
    files["mergedimage.png"] = encode_picture(merged, ".png", profile)
    files["Thumbnails/thumbnail.png"] = encode_picture(shrink_to(merged, _THUMBNAIL), ".png", profile)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return content.getvalue()


def _photoshop(layers: Sequence[Layer], merged: np.ndarray, profile: bytes | None) -> bytes:
    from psd_tools import PSDImage
    from psd_tools.constants import Resource
    from psd_tools.psd.image_resources import ImageResource

    if max(merged.shape[:2]) > _PSD_LONGEST_SIDE or len(layers) > _PSD_MOST_LAYERS:
        raise InputError(
            f"a .psd file holds at most {_PSD_MOST_LAYERS} layers and {_PSD_LONGEST_SIDE} pixels a side; use .ora"
        )
    document = PSDImage.frompil(Image.fromarray(merged).convert("RGBA"))  # or layers would get masks for alpha
    for layer in layers:
        document.create_pixel_layer(Image.fromarray(layer.pixels), top=layer.top, left=layer.left).name = layer.name
    if profile:
        document.image_resources[Resource.ICC_PROFILE] = ImageResource(key=Resource.ICC_PROFILE, data=profile)
    content = io.BytesIO()
    document.low_level.write(content)  # `save` would composite the layers once more, slowly
    return content.getvalue()
