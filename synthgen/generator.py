"""Any sample of a recipe, on demand and with no files."""

import re
from pathlib import Path

from synthgen import draws
from synthgen.errors import InputError
from synthgen.planner import plan
from synthgen.recipe import Recipe, load_recipe
from synthgen.render import render
from synthgen.sample import Sample
from synthgen.scene import Scene
from synthgen.sources import Folders, Sources


class Generator:
    """`Generator("inshape")[i]` is sample i. It depends only on recipe, source folders, split, seed and i."""

    def __init__(
        self,
        recipe: Recipe | str = "inshape",
        split: str = "train",
        seed: int = 0,
        *,
        coco: str | Path | None = None,
        objects: str | Path | None = None,
        backgrounds: str | Path | None = None,
    ) -> None:
        # Dots would split WebDataset keys, and Hugging Face refuses hyphens.
        if not re.fullmatch(r"[a-z0-9_]{1,40}", split):
            raise InputError(f"--split {split!r}: use up to 40 lower-case letters, digits and underscores")
        self.recipe = load_recipe(recipe) if isinstance(recipe, str) else recipe
        self.split, self.seed = split, int(seed)
        self.folders = Folders(*(Path(folder).absolute() if folder else None for folder in (coco, objects, backgrounds)))
        self.sources = Sources(self.folders, self.recipe.cutouts, split, self.recipe.size)
        self._styles = dict(zip(self.recipe.styles or [""], self.recipe.resolved_styles(), strict=True))
        self._weights = {name: style.weight for name, style in self._styles.items()}

    def scene(self, index: int) -> Scene:
        rng = draws.stream(self.split, self.seed, int(index))
        return plan(rng, self._styles[draws.pick(rng, self._weights)], self.sources)

    def __getitem__(self, index: int) -> Sample:
        return render(self.scene(index), self.recipe.size, self.sources, self.recipe.amodal_masks)
