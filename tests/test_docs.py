"""Runs the manual's `sh` and `python` blocks, at a small size. Those that cannot run here are `console`."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image
from skimage import data

from synthgen import Generator, load_recipe, write_dataset

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("cards/*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SHORT = ["detector.crop=64", "decoder.input_size=64", "detector.schedule.steps=1", "decoder.schedule.steps=1"]
SHORTENING = {"train": [word for key in SHORT for word in ("--set", key)], "teach": ["--steps", "1"]}
# teach.md needs labelled TIFFs, and has a test of its own in teaching/.
RUN_HERE = [page for page in PAGES if BLOCK.search(page.read_text()) and page.stem != "teach"]


@pytest.mark.parametrize("page", RUN_HERE, ids=lambda page: page.stem)
def test_the_commands_and_snippets_run(cli, page, tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "hub")
    for name in ("photos", "datasets"):
        (tmp_path / name).mkdir()
    for name in ("photo.jpg", "photos/a.png"):
        Image.fromarray(data.coins()[:160, :250]).save(tmp_path / name)
    shutil.copy(ROOT / "datasets" / "own-objects.toml", tmp_path / "datasets")
    for name in ("inshape", "coco-repeat") if page.stem == "train" else ():
        write_dataset(Generator(load_recipe(name, overrides=["size=96"])), tmp_path / "datasets" / name, 4)
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(code, {})
            continue
        for words in (shlex.split(re.sub(r"--n \d+", "--n 4", line), comments=True) for line in code.splitlines()):
            cli(*words, *SHORTENING.get(words[1], []))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
