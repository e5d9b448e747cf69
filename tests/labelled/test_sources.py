import json

import numpy as np
import pytest
import tifffile
from drawn import squares
from PIL import Image
from pycocotools import mask as coco_mask

from synthgen import Dataset, InputError
from training.labelled.sources import read_labelled

LABELS = squares()
PICTURE = np.repeat((LABELS > 0)[..., None] * np.uint8(200), 3, axis=2)
CENTERS = [[x, y] for y in (15, 45) for x in range(10, 100, 20)]
BOXES = [[x - 5, y - 5, x + 5, y + 5] for x, y in CENTERS]
KINDS = ["nut"] * 5 + ["bolt"] * 5
YOLO_BOXES = "".join(f"{int(y > 30)} {x / 100} {y / 60} 0.1 {1 / 6}\n" for x, y in CENTERS)


def folder(root, files):
    """Writes texts, JSON and pictures by their names."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            Image.fromarray(content).save(root / name)
        else:
            (root / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return root


def only_picture(root, files):
    (picture,) = read_labelled([folder(root, files)]).pictures
    assert picture.frame == (60, 100) and np.array_equal(picture.load(), PICTURE)
    return picture


def coco(annotations, images=("a.png",)):
    names = ["nut", "bolt", "Ignore", "complete"]
    return {
        "images": [{"id": id, "file_name": name, "width": 100, "height": 60} for id, name in enumerate(images)],
        "annotations": [{"image_id": 0, "category_id": int(5 <= i < 10)} | item for i, item in enumerate(annotations)],
        "categories": [{"id": id, "name": name} for id, name in enumerate(names)],
    }


def coco_folder(annotations):
    return {"images/a.png": PICTURE, "annotations.json": coco(annotations)}


def rle(mask):
    return {"size": list(mask.shape), "counts": coco_mask.encode(np.asfortranarray(mask))["counts"].decode()}


def outline(x0, y0, x1, y1):
    return [x0, y0, (x0 + x1) / 2, y0, x1, y0, x1, y1, x0, y1]


def yolo_lines(rows):
    shares = np.reshape(rows, (10, -1, 2)) / (100, 60)
    return "".join(f"{int(i >= 5)} {' '.join(map(str, row.ravel()))}\n" for i, row in enumerate(shares))


COCO_BOXES = [{"bbox": [x0, y0, 10, 10]} for x0, y0, _, _ in BOXES]
YOLO = {"images/train/a.png": PICTURE, "data.yaml": "names: [nut, bolt]"}
MASKED = {
    "COCO polygons": coco_folder([{"segmentation": [outline(*box)]} for box in BOXES]),
    "COCO masks": coco_folder([{"segmentation": rle(id == LABELS), "iscrowd": 1} for id in range(1, 11)]),
    "YOLO outlines": YOLO | {"labels/train/a.txt": yolo_lines([outline(*box) for box in BOXES])},
    "a folder a kind": {
        "raw/a.png": PICTURE,
        "masks/nut/a.png": (LABELS > 0) & (LABELS <= 5),
        "masks/bolt/a.png": LABELS > 5,
    },
}
BOXED = {
    "COCO": coco_folder(COCO_BOXES),
    "YOLO": YOLO | {"labels/train/a.txt": YOLO_BOXES},
    "YOLO from Windows": {
        "a.png": PICTURE,
        "a.txt": "\ufeff" + YOLO_BOXES.replace("\n", " \r\n\r\n"),
        "classes.txt": "nut\r\nbolt",
    },
    "Label Studio": {"images/a.png": PICTURE, "labels/a.txt": YOLO_BOXES, "classes.txt": "nut\nbolt", "notes.json": {}},
    "with confidences": YOLO | {"labels/train/a.txt": YOLO_BOXES.replace("\n", " 0.9\n")},
    "rotated": YOLO | {"labels/train/a.txt": yolo_lines([outline(*box)[:2] + outline(*box)[4:] for box in BOXES])},
    "poses": YOLO
    | {
        "labels/train/a.txt": YOLO_BOXES.replace("\n", " .1 .1 2\n"),
        "data.yaml": "names: {0: nut, 1: bolt}\nkpt_shape: [1, 3]",
    },
}


@pytest.mark.parametrize("form", [*MASKED, *BOXED])
def test_every_form_gives_the_same_objects(tmp_path, form):
    picture = only_picture(tmp_path, (MASKED | BOXED)[form])
    order = np.lexsort(picture.points.round().T)
    assert [picture.kinds[index] for index in order] == KINDS and picture.known_kinds == {"nut", "bolt"}
    assert np.allclose(picture.boxes[order], BOXES) and np.allclose(picture.points[order], CENTERS)
    assert picture.has_mask.tolist() == [form in MASKED] * 10 and picture.complete is None
    assert np.array_equal(picture.labels(), np.append(0, order + 1)[LABELS] * (form in MASKED))


def dots():
    image = np.zeros((60, 100), np.uint8)
    image[tuple(np.array(CENTERS).T[::-1])] = 255
    return image


@pytest.mark.parametrize(
    "files",
    [
        coco_folder([{"point": center} for center in CENTERS]),
        coco_folder([{"keypoints": [*center, 2]} for center in CENTERS]),
        coco_folder([{"bbox": [*center, 0, 0]} for center in CENTERS]),
        {"images/a.png": PICTURE, "dots/a_gt.png": dots()},
        {"images/polka_dots.png": PICTURE, "dots/polka_dots.png": dots()},
        {"001cell.png": PICTURE, "001dots.png": dots()},
        {"a.png": PICTURE, "a_mask.png": dots()},
    ],
)
def test_points(tmp_path, files):
    picture = only_picture(tmp_path, files)
    assert np.floor(picture.points).tolist() == CENTERS and np.isnan(picture.boxes).all() and not picture.has_mask.any()


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("masks/a.tif", (LABELS * 300).astype(np.uint16)),
        ("a_cp_masks.png", LABELS.astype(np.uint8)),
        ("a.png.labels.tif", LABELS),
        ("labels/a.png", np.uint8(np.dstack([LABELS * 0, LABELS * 20, LABELS * 0]))),
        ("a_mask.png", LABELS > 0),
        ("masks/a_gt.png", np.uint8((LABELS > 0) * 100 + (LABELS > 5) * 100)),
    ],
)
def test_label_pictures(tmp_path, name, pixels):
    picture = only_picture(tmp_path, {"a.png": PICTURE, name: pixels})
    assert picture.kinds == ["object"] * 10 and np.array_equal(picture.labels(), LABELS)


def test_an_object_in_two_pieces_and_two_that_touch_stay_as_labelled(tmp_path):
    labels = np.where(LABELS == 10, 9, LABELS).astype(np.uint8)
    labels[10:20, 15:25] = 2
    assert np.array_equal(only_picture(tmp_path, {"a.png": PICTURE, "a_masks.png": labels}).labels(), labels)


def test_pictures_of_one_name_get_their_own_labels(tmp_path):
    files = {"images/val/a.png": PICTURE, "labels/val/a.txt": "1 .5 .5 .1 .1", "labels/train/a.txt": YOLO_BOXES}
    pictures = read_labelled([folder(tmp_path, YOLO | files)]).pictures
    assert {picture.path.parent.name: len(picture.kinds) for picture in pictures} == {"train": 10, "val": 1}


def test_a_kind_is_the_same_however_its_accents_are_spelt(tmp_path):
    typed = folder(tmp_path / "typed", BOXED["YOLO"] | {"data.yaml": "names: [\u00e9crou, vis]"})
    painted = folder(tmp_path / "painted", {"a.png": PICTURE, "masks/e\u0301crou/a.png": LABELS > 0})
    assert read_labelled([typed, painted]).kinds == ["\u00e9crou", "vis"]


def test_a_channel_of_a_stack_is_taught(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([PICTURE[..., 0] * 0, PICTURE[..., 0]]), imagej=True)
    folder(tmp_path, {"a.txt": YOLO_BOXES})
    taught = read_labelled([tmp_path], channel=1)
    assert np.array_equal(taught.pictures[0].load(), PICTURE) and taught.kinds == ["class 0", "class 1"]


def test_a_synthgen_dataset_beside_a_folder(tmp_path, shards):
    *generated, own = read_labelled([shards, folder(tmp_path, BOXED["COCO"]), shards]).pictures
    sample = Dataset(shards)[5]
    assert len(generated) == 24 and generated[5].kinds == sample.objects["shape"]
    assert np.array_equal(generated[5].labels(), sample.labels) and np.array_equal(generated[5].load(), sample.image)
    assert own.known_kinds == {"nut", "bolt"} and "nut" not in generated[5].known_kinds


LEFT, CORNER = np.indices((60, 100))[1] < 40, (np.indices((60, 100)) < 10).all(0)


@pytest.mark.parametrize(
    ("files", "complete"),
    [
        (coco_folder([*COCO_BOXES, {"category_id": 2, "bbox": [0, 0, 40, 60]}]), ~LEFT),
        (coco_folder([*COCO_BOXES, {"iscrowd": 1, "segmentation": [outline(0, 0, 40, 60)]}]), ~LEFT),
        (
            coco_folder(
                [*COCO_BOXES, {"category_id": 2, "bbox": [0, 0, 10, 10]}, {"category_id": 3, "bbox": [-9, 0, 49, 60]}]
            ),
            LEFT & ~CORNER,
        ),
        ({"a.png": PICTURE, "dots/a.png": dots(), "masks/complete/a.png": LEFT}, LEFT),
        (BOXED["YOLO"] | {"partial.txt": "*"}, LEFT & False),
        (BOXED["YOLO"] | {"partial.txt": "\ufeffimages\\train\\a.png \r\n"}, LEFT & False),
        (BOXED["COCO"] | {"partial.txt": "a"}, LEFT & False),
    ],
)
def test_a_partly_labelled_picture_says_where_its_background_is(tmp_path, files, complete):
    picture = only_picture(tmp_path, files)
    assert len(picture.kinds) == 10 and np.array_equal(picture.complete(), complete)


def test_a_picture_without_labels_is_background_only_if_it_is_marked_complete(tmp_path):
    marks = [*COCO_BOXES, {"image_id": 2, "category_id": 3, "bbox": [0, 0, 100, 60]}, COCO_BOXES[0] | {"image_id": 3}]
    files = dict.fromkeys(["a.png", "unseen.png", "empty.png"], PICTURE)
    taught = read_labelled([folder(tmp_path, files | {"a.json": coco(marks, [*files, "gone.png"])})])
    assert [picture.path.name for picture in taught.pictures] == ["a.png", "empty.png"]
    assert "such as gone.png" in taught.notes[0] and "1 pictures have no labels" in taught.notes[1]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.png": PICTURE}, "has no labels; expected"),
        (coco_folder([]), "has no labelled objects"),
        ({"a.png": PICTURE, "annotations.json": '{"images": ['}, "annotations.json: not a COCO"),
        ({"annotations.json": coco(COCO_BOXES)}, "annotations.json: its picture a.png is not beside it"),
        (coco_folder([{"bbox": [200, 0, 9, 9]}]), r"annotations.json: the 'nut' at 200,0,209,9 lies outside a.png"),
        (coco_folder([{"bbox": [None, 0, 9, 9]}]), "annotations.json: a 'nut' of a.png has no usable box"),
        (coco_folder([{"image_id": 5}]), "annotations.json: .*image_id 5"),
        (coco_folder([{"category_id": 5}]), "annotations.json: .*category_id 5"),
        (coco_folder([{"segmentation": rle(LEFT[:30])}]), "annotations.json: a mask of a.png is 100x30"),
        (coco_folder([{"category_id": 2, "point": [5, 5]}]), "annotations.json: 'Ignore' marks an area"),
        (coco_folder(COCO_BOXES) | {"images/a.png": PICTURE[:30]}, "a.png: is 100x30 but its annotations say 100x60"),
        (coco_folder(COCO_BOXES) | {"images/a.png": PICTURE.swapaxes(0, 1)}, "a.png: is 60x100 but"),
        (coco_folder(COCO_BOXES) | {"b.json": coco(COCO_BOXES)}, "a.png: has two sets of labels"),
        (coco_folder(COCO_BOXES) | {"partial.txt": "b.png"}, "partial.txt: lists 'b.png'"),
        (YOLO | {"labels/train/a.txt": "\n0 10 15 10 10"}, "a.txt: line 2 .*from 0 to 1"),
        (YOLO | {"labels/train/a.txt": "0 nan .5 .1 .1"}, "a.txt: line 1 .*from 0 to 1"),
        (YOLO | {"labels/train/a.txt": "0 0,5 0,5 0,1 0,1"}, "a.txt: line 1 is not numbers"),
        (YOLO | {"labels/train/a.txt": "0 .5 .5"}, "a.txt: line 1 has too few"),
        (YOLO | {"labels/train/a.txt": "2 .5 .5 .1 .1"}, "a.txt: line 1 has the class 2"),
        (YOLO | {"labels/train/b.txt": YOLO_BOXES}, "b.txt: .*no picture has its name"),
        (BOXED["YOLO"] | {"data.yaml": "names: [nut"}, "data.yaml: is not YAML"),
        ({"a.png": PICTURE, "a.jpg": PICTURE, "a.txt": YOLO_BOXES}, "a.txt: could belong to"),
        ({"a.png": PICTURE, "masks/a.png": LEFT[:30]}, "a.png: is 100x30 pixels, but a.png is 100x60"),
        ({"a.png": PICTURE, "masks/b.png": LEFT}, "b.png: .*no picture has its name"),
        ({"a.png": PICTURE, "masks/a.png": LEFT, "a_dots.png": dots()}, "a.png: has labels in both"),
    ],
)
def test_bad_labels_get_one_line_with_the_file_and_the_cause(tmp_path, files, message):
    with pytest.raises(InputError, match=message) as caught:
        for picture in read_labelled([folder(tmp_path, files)]).pictures:
            picture.load()
    assert "\n" not in str(caught.value)
