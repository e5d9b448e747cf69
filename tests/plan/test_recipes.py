import re
import tomllib
from pathlib import Path

import pytest
from msgspec import structs

from synthgen import Generator, InputError, load_recipe
from synthgen.plan.description import fingerprint
from synthgen.plan.recipe import Recipe, Style, recipe_toml
from synthgen.sources.settings import Cutouts
from training.config import Config, Schedule, load_config

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("layout.cuont=5", "did you mean `layout.count`"),
        ("shadow=0", "did you mean `look.shadow`"),
        ("layout.patterns=hexx", "did you mean `layout.patterns.hex`"),
        ("layout.count=[9, 2]", "low, high"),
        ("layout.count=99999", "<= 5000"),
        ("camera.blur=nan", "camera.blur"),
        ("size", "KEY=VALUE"),
    ],
)
def test_a_wrong_setting_is_named(assignment, message):
    with pytest.raises(InputError, match=message):
        load_recipe(overrides=[assignment])


@pytest.mark.parametrize("name", ["inshape", "coco-repeat", "counter-mix"])
def test_a_written_recipe_gives_the_same_scenes_over_any_base(name, tmp_path):
    path = tmp_path / "recipe.toml"
    path.write_bytes(b"\xef\xbb\xbf" + recipe_toml(load_recipe(name)).replace("\n", "\r\n").encode())
    for base in ("inshape", "coco-repeat"):
        read, original = Generator(load_recipe(base, path)), Generator(name)
        assert fingerprint(map(read.scene, range(5))) == fingerprint(map(original.scene, range(5)))


@pytest.mark.parametrize("name", ["inshape", "coco-repeat", "counter-mix"])
def test_published_recipes_still_give_their_scenes(name):
    path = ROOT / "datasets" / f"{name}.toml"
    published = tomllib.loads(path.read_text())["published"]
    generator = Generator(load_recipe(file=path), seed=published["seed"])
    assert fingerprint(map(generator.scene, range(published["fingerprinted"]))) == published["offline_fingerprint"]


def test_changing_one_key_of_a_style_keeps_the_rest():
    before = load_recipe("counter-mix").styles
    after = load_recipe("counter-mix", overrides=["styles.heaps.layout.fill=0"]).styles
    assert after == before | {"heaps": before["heaps"] | {"layout": before["heaps"]["layout"] | {"fill": 0}}}


def test_split_seed_and_index_each_change_the_scene():
    keys = [("train", 0, 0), ("train", 0, 1), ("train", 1, 0), ("test", 0, 0), ("train", 0, 0)]
    prints = [fingerprint([Generator("inshape", split, seed).scene(index)]) for split, seed, index in keys]
    assert len(set(prints)) == 4 and prints[0] == prints[-1]


def sections_of(settings):
    return {field.name: field.type for field in structs.fields(settings)}


def keys_explained(text):
    """The names in the first column of a table, or, where there is no table, in the prose."""
    first_cells = re.findall(r"^\|([^|]*)\|", text, re.MULTILINE)
    return re.findall(r"`([^`]+)`", " ".join(first_cells) or text)


@pytest.mark.parametrize(
    ("page", "sections"),
    [
        ("recipes.md", {"Top level": Recipe, "cutouts": Cutouts, **sections_of(Style)}),
        ("train.md", {"schedule": Schedule, **sections_of(Config)}),
    ],
)
def test_every_setting_is_documented(page, sections):
    """By its exact name, in the part of the page that is about its own section."""
    parts = re.split(r"^#+ `?(.*?)`?$", (ROOT / "docs" / page).read_text(), flags=re.MULTILINE)
    text_under = dict(zip(parts[1::2], parts[2::2], strict=True))
    missing = [
        f"{heading}: {name}"
        for heading, section in sections.items()
        for name in section.__struct_fields__
        if name not in keys_explained(text_under[heading])
    ]
    assert missing == []


def test_the_paper_preset_holds_the_published_numbers():
    config = load_config("paper")
    decoder, crops = config.decoder, config.crops
    assert (config.job.inshape, config.job.coco_repeat, config.detector.architecture) == (50_000, 5_000, "mask-rcnn")
    assert decoder.backbone.startswith("vit_base_patch16_dinov3")
    assert (decoder.queries, decoder.blocks, decoder.input_size, decoder.render_size) == (60, 3, 224, 128)
    assert decoder.schedule.steps * decoder.uniform_share == 500_000 == decoder.schedule.steps / 2
    assert (crops.steps, crops.batch, crops.warmup, crops.rate) == ((100, 500, 2500), 64, 500, 1e-3)
    assert (crops.huber_threshold, crops.ssim_weight, crops.stride, crops.least_presence) == (1, 0.01, 0.25, 0.5)
    assert (crops.sparsity, crops.least_gain, crops.most_overlap) == (1e-3, 1e-5, 0.1)
    assert (crops.refine_steps, crops.refine_rate, crops.exemplar_loss, crops.location_loss) == (
        200,
        1e-4,
        False,
        False,
    )
