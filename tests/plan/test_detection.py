"""Datasets from a folder that `repeats cut` wrote."""

from collections import Counter

import cv2
import numpy as np
import pytest
from pictures import coco_folder, cut_folder

from synthgen import Dataset, Generator, InputError, load_recipe

KINDS = {"long": ((200, 30, 30), 80, 12), "short": ((200, 30, 30), 40, 3), "blue": ((30, 30, 200), 60, 4)}
COMMAND = "synthgen", "coco-repeat", "--objects", "mine", "--size", 96, "--workers", 1, "--out", "d"
PLAIN = [f"camera.{key}=0" for key in ("blur", "noise", "vignette", "uneven_light", "perspective", "cast")]


@pytest.fixture(scope="module")
def mine(tmp_path_factory):
    return cut_folder(tmp_path_factory.mktemp("mine"), KINDS)


def generator(folder, *overrides, split="train"):
    return Generator(load_recipe("detection", overrides=["size=160", *overrides]), split, objects=folder)


def test_kinds_are_mixed_and_balanced_from_empty_pictures_to_heaps(mine):
    samples = list(generator(mine).samples(range(120)))
    shapes = Counter(shape for sample in samples for shape in sample.objects["shape"])
    assert shapes.keys() == KINDS.keys() and max(shapes.values()) < 1.4 * min(shapes.values())
    sizes = [len(sample) for sample in samples]
    assert 0 in sizes and 1 in sizes and max(sizes) > 30
    assert sum(len(set(sample.objects["shape"])) > 1 for sample in samples) > 50
    assert min(min(sample.objects["visibility"], default=1) for sample in samples) < 0.2
    assert sum(sample.background["source"].startswith("backgrounds/") for sample in samples) > 40


def test_kinds_keep_their_sizes_however_they_lay_in_their_photos(mine):
    fixed = "objects.zoom=1", "objects.size_jitter=0", "objects.stretch_jitter=0", "objects.decoys=0", *PLAIN
    styles = [f"styles.{name}.weight=0" for name in ("many", "heaps")]
    lengths = {name: [] for name in KINDS}
    for sample in generator(mine, *fixed, *styles, "size=400", "look.feather=0").samples(range(12)):
        for index, shape in enumerate(sample.objects["shape"]):
            if sample.objects["visibility"][index] == 1:
                sides = cv2.minAreaRect(cv2.findNonZero((sample.labels == index + 1).view(np.uint8)))[1]
                lengths[shape].append(max(sides))
    for name, (_, length, _) in KINDS.items():
        assert len(lengths[name]) > 2 and lengths[name] == pytest.approx([length] * len(lengths[name]), abs=3)


def test_decoys_are_drawn_and_not_labelled(mine):
    only_decoys = "objects.decoys=3", "objects.clutter=0", "scenery.dust=0", "background.kinds=flat"
    empty = [f"styles.{name}.weight=0" for name in ("single", "few", "many", "heaps")]
    sample = generator(mine, *only_decoys, *empty, *PLAIN)[0]
    assert len(sample) == 0 == sample.labels.max() and len(np.unique(sample.image.reshape(-1, 3), axis=0)) > 50


def test_objects_are_lit_like_the_ground_around_them(tmp_path):
    folder = cut_folder(tmp_path, {"grey": ((120, 120, 120), 40, 1)})
    ramp = np.linspace(20, 250, 300).astype(np.uint8)[None, :, None].repeat(300, 0).repeat(3, 2)
    cv2.imwrite(str(folder / "backgrounds/grey/0.jpg"), ramp)
    others = [f"styles.{name}.weight=0" for name in ("empty", "single", "few", "heaps")]
    plain = (
        "size=400",
        "background.kinds=photo",
        "objects.color_jitter=0",
        "look.shadow=0",
        "look.feather=0",
        *PLAIN,
        *others,
    )

    ends = np.s_[:, :120], np.s_[:, -120:]

    def right_over_left(ambient):
        sample = generator(folder, *plain, "styles.many.layout.confined=0", f"look.ambient={ambient}")[0]
        left, right = (np.median(sample.image[part][sample.labels[part] > 0]) for part in ends)
        return right / left

    assert right_over_left(0) == pytest.approx(1, abs=0.03) and right_over_left(1) > 1.2


def test_one_command_makes_three_splits_that_share_no_cut_out(cli, tmp_path):
    cut_folder(tmp_path / "mine", KINDS)
    (tmp_path / "mine/objects/long/5.png").unlink()
    outcome = cli(*COMMAND, "--n", 60)
    splits = [Dataset(tmp_path / "d", name) for name in ("train", "val", "test")]
    assert list(map(len, splits)) == [60, 6, 6] and not outcome.err
    used = [{source for sample in split for source in sample.objects["source"]} for split in splits]
    assert len(set.union(*used)) == sum(map(len, used)) == 18 and "objects/long/5.png" not in set.union(*used)
    assert all({source.split("/")[1] for source in sources} == KINDS.keys() for sources in used)
    assert "72 samples, all sound" in cli("synthgen", "verify", "d").out


def test_a_kind_with_too_few_cut_outs_is_shared_and_named(cli, tmp_path):
    cut_folder(tmp_path / "mine", KINDS | {"rare": ((30, 200, 30), 50, 2)})
    assert "share the cut-outs of rare," in cli(*COMMAND, "--n", 1).err
    assert "whose rare all splits share" in (tmp_path / "d" / "README.md").read_text()
    assert len(generator(tmp_path / "mine", split="val").sources.categories) == 4


def test_a_named_split_is_made_alone_and_coco_keeps_the_papers_recipe(cli, tmp_path):
    cut_folder(tmp_path / "mine", KINDS)
    cli(*COMMAND, "--n", 1, "--split", "val")
    assert list(Dataset(tmp_path / "d").manifest.splits) == ["val"]
    cli(*COMMAND, "--n", 1, "--coco", coco_folder(tmp_path / "coco"), "--overwrite")
    assert Dataset(tmp_path / "d").manifest.recipe.name == "coco-repeat"


def test_a_zoom_that_reaches_zero_is_refused():
    with pytest.raises(InputError, match=r"objects\.zoom"):
        load_recipe("detection", overrides=["objects.zoom=[0, 1]"])
