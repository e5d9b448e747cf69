"""COCO files: masks, boxes and points."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pycocotools import mask as coco_mask

from synthgen.common import coco
from synthgen.common.errors import InputError
from training.labelled.pictures import IGNORE, Frame, LabelledPicture, Mark, Patch, Reading, labelled_picture


def read_coco_file(file: Path, reading: Reading) -> Iterator[LabelledPicture]:
    content = coco.read_coco(file)
    names, by_image = content.category_names(), _by_image(file, content)
    located = list(coco.located_images(file, content))
    absent = by_image.keys() - {str(image.id) for image, _ in located}
    missing = [image.file_name for image in content.images if str(image.id) in absent]
    if missing and len(missing) == len(by_image):
        raise InputError(f"{file}: its picture {missing[0]} is not beside it or in images/, nor is any other")
    if missing:
        reading.notes.append(f"{file}: {len(missing)} of its pictures are missing, such as {missing[0]}")
    for image, path in located:
        frame = coco.frame_of(image, path, reading.channel, reading.z)
        marks = [_mark(file, image, frame, item, names) for item in by_image.get(str(image.id), ())]
        load = partial(coco.read_annotated, path, frame, channel=reading.channel, z=reading.z)
        yield labelled_picture(path, frame, load, marks, file)


def _by_image(file: Path, content: coco.CocoFile) -> dict[str, list[coco.Annotation]]:
    images = {str(image.id) for image in content.images}
    categories = {str(category.id) for category in content.categories or ()}
    by_image = defaultdict(list)
    for item in content.annotations:
        if str(item.image_id) not in images:
            raise InputError(f"{file}: an annotation has the image_id {item.image_id}, which no image has")
        if categories and str(item.category_id) not in categories:
            raise InputError(f"{file}: an annotation has the category_id {item.category_id}, which no category has")
        by_image[str(item.image_id)].append(item)
    return by_image


def _mark(file: Path, image: coco.CocoImage, frame: Frame, item: coco.Annotation, names: dict[str, str]) -> Mark:
    """A crowd's objects have no labels of their own, so nothing is learnt there."""
    kind = IGNORE if item.iscrowd else names[str(item.category_id)]
    if rle := coco.outline(item, frame):
        if tuple(rle["size"]) != frame:
            sizes = [f"{width}x{height}" for height, width in (rle["size"], frame)]
            raise InputError(f"{file}: a mask of {image.file_name} is {sizes[0]} pixels, and the picture {sizes[1]}")
        return outlined(kind, rle)
    box, point = coco.stated_box(item), _point(item)
    if box and (box[0] == box[2] or box[1] == box[3]):  # some tools write a click as a box of no size
        middle = [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2]
        box, point = None, point or middle
    if not box and not point:
        raise InputError(f"{file}: a {kind!r} of {image.file_name} has no usable box, outline or point")
    return Mark(kind, point, box)


def _point(item: coco.Annotation) -> list[float] | None:
    """From `point`, or a single keypoint. The middle of a skeleton's box serves better than one of its joints."""
    match item.point or item.keypoints:
        case [int(x) | float(x), int(y) | float(y)] | [int(x) | float(x), int(y) | float(y), 1 | 2]:
            return [x, y]
    return None


def outlined(kind: str, rle: coco.Rle) -> Mark:
    left, top, width, height = coco_mask.toBbox(rle).astype(int).tolist()
    box = left, top, left + width, top + height
    return Mark(kind, box=box, mask=partial(_patch, rle, *box))


def _patch(rle: coco.Rle, left: int, top: int, right: int, bottom: int) -> Patch:
    return coco_mask.decode(rle)[top:bottom, left:right] > 0, left, top
