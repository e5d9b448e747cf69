"""A dataset folder, read by the libraries that users bring."""

import numpy as np
import pytest

from synthgen import Dataset, Generator, load_recipe, write_dataset

IDS = np.array([1, 256, 65536])


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Empty images first, which is what schema guessing sees, and later more than 255 objects."""
    path = tmp_path_factory.mktemp("awkward")
    (path / "recipe.toml").write_text(
        "size = 200\nobjects.scale = 0.05\n"
        "[styles.none]\nweight = 3\nlayout.count = 0\n"
        "[styles.many]\nlayout = { count = 400, patterns = 'poisson' }\n"
    )
    recipe = load_recipe(file=path / "recipe.toml")
    for seed in range(100):
        generator = Generator(recipe, seed=seed)
        filled = [len(generator.scene(index).instances.kind) > 0 for index in range(8)]
        if not any(filled[:5]) and any(filled):
            break
    write_dataset(generator, path / "d", 8, shard_size=6, workers=1)
    assert max(map(len, Dataset(path / "d"))) > 255
    return path / "d"


def test_webdataset(awkward):
    import webdataset

    rows = webdataset.WebDataset(sorted(map(str, awkward.glob("*.tar"))), shardshuffle=False).decode("rgb8")
    for row, sample in zip(rows, Dataset(awkward), strict=True):
        assert (row["mask.png"] @ IDS == sample.labels).all() and row["json"]["objects"] == sample.objects
        assert np.abs(row["jpg"].astype(int) - sample.image).mean() < 1


def test_hugging_face_datasets(awkward, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    import datasets

    rows = datasets.load_dataset(str(awkward), split="train", cache_dir=str(tmp_path))
    for row, sample in zip(rows, Dataset(awkward), strict=True):
        assert (np.asarray(row["mask.png"]) @ IDS == sample.labels).all() and row["json"]["objects"] == sample.objects


def test_croissant_validates(shards, tmp_path, monkeypatch):
    monkeypatch.setenv("CROISSANT_CACHE", str(tmp_path))
    import mlcroissant

    described = mlcroissant.Dataset(shards / "croissant.json")
    assert not described.metadata.issues.errors
    listed = {item.name: item.sha256 for item in described.metadata.file_objects}
    assert listed == {shard.name: shard.sha256 for shard in Dataset(shards).shards}
