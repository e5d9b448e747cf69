"""Drawn pictures of two kinds among things that are neither, and their labels."""

import json

import cv2
import numpy as np
from PIL import Image

COLORS = {"red": (200, 50, 50), "blue": (50, 70, 190), "stray": (205, 110, 60)}


def culture(seed, counts, zoom=1.0):
    """Up to 25 discs, 30 px across at zoom 1, and their boxes by kind. Strays are nearly red."""
    rng = np.random.default_rng(seed)
    image = np.full((round(250 * zoom),) * 2 + (3,), 225, np.uint8)
    kinds, boxes = [kind for kind, count in counts.items() for _ in range(count)], {}
    for kind, place in zip(kinds, rng.permutation(25), strict=False):
        x, y = (round(zoom * (25 + 50 * step + rng.integers(-6, 7))) for step in divmod(place, 5))
        radius = round(15 * zoom)
        cv2.circle(image, (x, y), radius, COLORS[kind], -1, cv2.LINE_AA)
        boxes.setdefault(kind, []).append([x - radius, y - radius, 2 * radius + 1, 2 * radius + 1])
    return (image + rng.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8), boxes


def labelled_folder(root, counts, kinds, pictures=2, as_points=False):
    """A COCO folder in which only `kinds` are labelled."""
    (root / "images").mkdir(parents=True)
    notes = {"images": [], "annotations": [], "categories": [{"id": i, "name": name} for i, name in enumerate(kinds)]}
    for number in range(pictures):
        image, boxes = culture(number, counts)
        Image.fromarray(image).save(root / "images" / f"{number}.png")
        notes["images"].append({"id": number, "file_name": f"{number}.png", "width": 250, "height": 250})
        for category, kind in enumerate(kinds):
            for x, y, width, height in boxes[kind]:
                box = [x + width / 2, y + height / 2, 0, 0] if as_points else [x, y, width, height]
                identity = {"id": len(notes["annotations"]), "image_id": number, "category_id": category}
                notes["annotations"].append(identity | {"bbox": box})
    (root / "annotations.json").write_text(json.dumps(notes))
    return root
