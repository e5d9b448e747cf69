import numpy as np
import pytest
import tifffile
from PIL import Image

import training
from synthgen import InputError
from synthgen.common.label_maps import encode_labels
from training.fitting.objects import Objects


def same_objects(first, second):
    pairs = np.unique(np.stack([first.ravel(), second.ravel()]), axis=1)
    return len(set(pairs[0])) == len(set(pairs[1])) == pairs.shape[1] and not pairs[:, 0].any()


def test_a_fit_keeps_exactly_the_objects_of_a_count(table):
    image = table.image.copy()
    x0, y0, x1, y1 = table.discs[0]
    image[y0 - 3 : y1 + 3, x0 - 3 : x1 + 3] = image[0, 0]
    found = training.count(image, {"disc": table.discs[1:2]})
    scene = training.fit(table.image, found=found)
    assert scene.counts == found.counts == {"disc": 11}
    middles = found.boxes.reshape(-1, 2, 2).mean(1)
    assert np.abs(scene.centers - middles[scene.ids]).max() < 3
    with pytest.raises(InputError, match="another size"):
        training.fit(table.image[:100], found=found)


def test_masks_are_read_as_tools_save_them(table, tmp_path):
    labels = table.labels
    colors = np.random.default_rng(0).integers(1, 256, (21, 3), np.uint8) * (np.arange(21) > 0)[:, None]
    tifffile.imwrite(tmp_path / "wide.tif", (labels * 3000).astype(np.uint16))
    (tmp_path / "panoptic.png").write_bytes(encode_labels(labels * 300))
    Image.fromarray(labels > 0).save(tmp_path / "binary.png")
    Image.fromarray(colors[labels]).save(tmp_path / "colours.png")
    Image.fromarray(np.dstack([0 * table.image, 255 * (labels > 0).view(np.uint8)])).save(tmp_path / "layer.png")
    indexed = Image.fromarray(labels.astype(np.uint8))
    indexed.putpalette(colors.tobytes())
    indexed.save(tmp_path / "palette.png")
    for path in tmp_path.iterdir():
        objects = Objects.masked(path, table.image)
        assert same_objects(objects.labels, labels), path.name
        assert np.bincount(objects.kinds).tolist() == [12, 8]


def test_the_command_fits_named_masks_and_refuses_others(cli, refused, table):
    Image.fromarray(table.image).save("a.png")
    Image.fromarray(table.labels > 12).save("square.png")
    Image.fromarray((table.labels > 0) & (table.labels <= 12)).save("round.png")
    fit = "repeats", "fit", "a.png", "--out"
    cli(*fit, "f", "--masks", "disc=round.png", "--masks", "square.png")
    scene = training.load_scene("f")
    assert scene.counts == {"disc": 12, "square": 8} and same_objects(scene.photo_masks, table.labels)

    Image.fromarray(table.labels[:9] > 0).save("small.png")
    Image.fromarray(table.labels == 0).save("inverted.png")
    Image.fromarray(table.labels < 0).save("empty.png")
    Image.open("round.png").save("lossy.jpg")
    causes = {
        "small.png": "300x9",
        "inverted.png": "invert",
        "empty.png": "no object",
        "lossy.jpg": "JPEG",
        "a.png": "not a mask",
    }
    for name, cause in causes.items():
        message = refused(*fit, "g", "--masks", name)
        assert name in message and cause in message
    assert "--masks: " in refused(*fit, "g", "--masks", "round.png", "--box", "0,0,9,9")
