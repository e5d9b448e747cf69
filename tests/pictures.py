"""Test inputs that owe nothing to synthgen's own renderer."""

import json
from collections import namedtuple

import cv2
import numpy as np
from PIL import Image, ImageCms

Table = namedtuple("Table", "image labels discs squares")
OPEN, CLOSED = "http://creativecommons.org/licenses/by/2.0/", "http://creativecommons.org/licenses/by-nc-nd/2.0/"


def two_kinds():
    """12 red discs and 8 blue squares on a pale ground; `discs` and `squares` are their boxes."""
    rng = np.random.default_rng(0)
    image, labels = np.full((240, 300, 3), (226, 220, 205), np.uint8), np.zeros((240, 300), np.int32)
    discs, squares = [], []
    for label, place in enumerate(rng.permutation(20), 1):
        x, y = (int(32 + 59 * step + rng.integers(-6, 7)) for step in (place % 5, place // 5))
        for canvas, red, blue in ((image, (200, 40, 40), (40, 70, 180)), (labels, label, label)):
            if label <= 12:
                cv2.circle(canvas, (x, y), 17, red, -1)
            else:
                cv2.rectangle(canvas, (x - 15, y - 15), (x + 15, y + 15), blue, -1)
        reach = 17 if label <= 12 else 15
        (discs if label <= 12 else squares).append([x - reach, y - reach, x + reach + 1, y + reach + 1])
    noisy = cv2.GaussianBlur(image, (0, 0), 0.7) + rng.normal(0, 1.5, image.shape)
    return Table(noisy.clip(0, 255).astype(np.uint8), labels, discs, squares)


def middle(box):
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def lattice(columns, rows, pitch=30):
    image = np.full((rows * pitch, columns * pitch, 3), 230, np.uint8)
    centers = (np.indices((columns, rows)).reshape(2, -1).T + 0.5) * pitch
    centers += np.random.default_rng(1).uniform(-2, 2, centers.shape)
    for x, y in centers.astype(int).tolist():
        cv2.circle(image, (x, y), pitch // 3, (60, 110, 50), -1, cv2.LINE_AA)
    return image, centers


def srgb_profile():
    content = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    content[24:36] = bytes(12)  # the time of its making
    return bytes(content)


def swapped_profile():
    """An ICC profile under which stored red shows as blue, and blue as red."""
    return srgb_profile().replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")


def coco_folder(root, images=12, edit=None):
    """A COCO folder of green hexagons on magenta. `edit` may change the annotations before they are written."""
    (root / "val2017").mkdir(parents=True)
    (root / "annotations").mkdir()
    licenses = [{"id": 0, "name": "open", "url": OPEN}, {"id": 1, "name": "closed", "url": CLOSED}]
    content = {"images": [], "annotations": [], "categories": [{"id": 7, "name": "leaf"}], "licenses": licenses}
    corners = np.array([[30, 20], [70, 20], [95, 45], [70, 70], [30, 70], [15, 45]])
    for index in range(images):
        picture = cv2.fillPoly(np.full((90, 120, 3), (255, 0, 255), np.uint8), [corners], (0, 160, 0))
        Image.fromarray(picture).save(root / "val2017" / f"{index}.jpg", quality=98, subsampling=0)
        content["images"].append(
            {"id": index, "file_name": f"{index}.jpg", "width": 120, "height": 90, "license": index % 2}
        )
        outline = {"segmentation": [(corners + 0.5).ravel().tolist()], "bbox": [15, 20, 81, 51]}
        content["annotations"].append({"id": index + 1, "image_id": index, "category_id": 7, **outline})
    if edit:
        edit(content)
    (root / "annotations" / "instances_val2017.json").write_text(json.dumps(content))
    return root


def cut_folder(root, kinds):
    """A folder as `repeats cut` writes it, from photos of 400x300. `kinds` gives each one's colour, length and number.

    Each object is a bar a quarter as wide as it is long, lying at an angle of its own.
    """
    photos = []
    for kind, (color, length, number) in kinds.items():
        for index in range(number):
            alpha = np.zeros((length + 20, length + 20), np.uint8)
            corners = cv2.boxPoints(((length / 2 + 10,) * 2, (length, length / 4), 40 * index))
            cv2.fillPoly(alpha, [corners.round().astype(int)], 255)
            file, background = f"objects/{kind}/{index}.png", f"backgrounds/{kind}/{index}.jpg"
            for name in (file, background):
                (root / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.dstack([np.full((*alpha.shape, 3), color, np.uint8), alpha])).save(root / file)
            Image.new("RGB", (400, 300), (150, 120, 90)).save(root / background)
            cutouts = [{"file": file, "box": [0, 0, *alpha.shape]}]
            size = {"width": 400, "height": 300}
            photos.append({"name": f"{kind}/{index}.jpg", **size, "cutouts": cutouts, "background": background})
    (root / "cut.json").write_text(json.dumps({"format_version": 1, "photos": photos}))
    return root
