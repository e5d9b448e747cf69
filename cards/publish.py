"""Write a published dataset's card, contact sheet and fingerprint from a full build of its recipe.

python cards/publish.py DATASET_DIR
"""

import sys
from pathlib import Path

import tomli_w

from synthgen import Dataset, Generator, load_recipe
from synthgen.common.drawing import save_picture
from synthgen.plan.description import fingerprint
from synthgen.shards.card import card_text
from synthgen.shards.preview import choose_samples, draw_preview, may_be_shown

FINGERPRINTED = 200
cards, dataset = Path(__file__).parent, Dataset(sys.argv[1])
name, split = dataset.manifest.recipe.name, dataset.manifest.splits["train"]
recipe = cards.parent / "datasets" / f"{name}.toml"
if load_recipe(file=recipe) != dataset.manifest.recipe:
    sys.exit(f"{dataset.folder}: was not built from {recipe}")
shown = choose_samples(dataset)
if all(map(may_be_shown, shown)):
    save_picture(cards / f"{name}.jpg", draw_preview(shown))
(cards / f"{name}.md").write_text(card_text(dataset.manifest, shown, f"{name}.jpg", f"datasets/{name}.toml"))
offline = Generator(dataset.manifest.recipe, seed=split.seed)
published = {"samples": split.samples, "seed": split.seed, "fingerprinted": FINGERPRINTED}
published["offline_fingerprint"] = fingerprint(map(offline.scene, range(FINGERPRINTED)))
recipe.write_text(
    recipe.read_text().split("[published]")[0].rstrip() + "\n\n" + tomli_w.dumps({"published": published})
)
