"""Any sample of a recipe, on demand and with no files."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from synthgen.common import draws
from synthgen.common.errors import InputError, Keyword
from synthgen.plan.description import SceneDescription
from synthgen.plan.planner import plan
from synthgen.plan.recipe import Recipe, load_recipe
from synthgen.render.compositor import render
from synthgen.render.sample import Sample
from synthgen.sources.catalog import Summary
from synthgen.sources.pools import Folders, Sources


class Generator:
    """`Generator("inshape")[i]` is sample i. It depends only on recipe, source folders, split, seed and i."""

    def __init__(
        self,
        recipe: Recipe | str = "inshape",
        split: str = "train",
        seed: int = 0,
        *,
        coco: str | Path | None = None,
        objects: str | Path | Sequence[str | Path] | None = None,
        backgrounds: str | Path | None = None,
    ) -> None:
        # Dots would split WebDataset keys, and Hugging Face refuses hyphens.
        if not re.fullmatch(r"[a-z0-9_]{1,40}", split):
            raise InputError(Keyword("split"), f" {split!r}: use up to 40 lower-case letters, digits and underscores")
        if split == "all":
            raise InputError(Keyword("split"), " 'all': Hugging Face reserves this name; choose another")
        self.recipe = load_recipe(recipe) if isinstance(recipe, str) else recipe
        self.split, self.seed = split, int(seed)
        object_folders = [objects] if isinstance(objects, str | Path) else objects or []
        self.folders = Folders(
            Path(coco).absolute() if coco else None,
            tuple(Path(folder).absolute() for folder in object_folders),
            Path(backgrounds).absolute() if backgrounds else None,
        )
        self.sources = Sources(self.folders, self.recipe.cutouts, split, self.recipe.size)
        self._styles = dict(zip(self.recipe.styles or [""], self.recipe.resolved_styles(), strict=True))
        self._weights = {name: style.weight for name, style in self._styles.items()}

    @property
    def origins(self) -> list[Summary]:
        """Where the objects and photos come from: the given folders, then what is built in."""
        used = {name for style in self._styles.values() for name, weight in style.objects.sources.items() if weight}
        built_in = ["procedural shapes"] * ("shapes" in used)
        if "bank" in used or ("cutouts" in used and not self.sources.cutout_count):
            built_in.append("built-in object bank")
        return [*self.sources.summaries, *(Summary("built-in", name, "") for name in built_in)]

    @property
    def shapes(self) -> list[str]:
        """Each `shape` that its samples can have, in any split."""
        names: set[str] = set()
        for objects in (style.objects for style in self._styles.values()):
            used = {source for source, weight in objects.sources.items() if weight}
            has_cutouts = "cutouts" in used and self.sources.cutout_count
            if self.sources.cutout_count and any(objects.zoom):
                has_cutouts = True
                used = used if any(objects.distractors) else set()
            if has_cutouts:
                names.update(record.category for record in self.sources.all_cutouts())
            if "shapes" in used:
                names.update(name for name, weight in objects.shapes.items() if weight)
            # The bank also stands in when cut-outs run out, which takes a second kind or a distractor.
            may_run_out = not has_cutouts or objects.kinds[1] > 1 or any(objects.distractors)
            if "bank" in used or ("cutouts" in used and may_run_out):
                names.update(name for name, weight in objects.silhouettes.items() if weight)
        return sorted(names)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (msgspec.json.encode(self.recipe), self.split, self.seed, self.folders, self.sources.digests)

    def scene(self, index: int) -> SceneDescription:
        rng = draws.stream(self.split, self.seed, int(index))
        return plan(rng, self._styles[draws.pick(rng, self._weights)], self.sources)

    def __getitem__(self, index: int) -> Sample:
        return next(self.samples(range(index, index + 1)))

    def samples(self, indices: range) -> Iterator[Sample]:
        # Planning is quicker in runs, before pixels push it out of the processor's caches.
        for first in range(0, len(indices), 50):
            for scene in [self.scene(index) for index in indices[first : first + 50]]:
                yield render(scene, self.recipe.size, self.sources, self.recipe.amodal_masks)


@lru_cache(3)
def _rebuild(recipe: bytes, split: str, seed: int, folders: Folders, digests: tuple[str, ...]) -> Generator:
    """A worker gets the generator with every job, and keeps its warm caches from one to the next."""
    settings = msgspec.json.decode(recipe, type=Recipe)
    generator = Generator(
        settings, split, seed, coco=folders.coco, objects=folders.objects, backgrounds=folders.backgrounds
    )
    if generator.sources.digests != digests:
        raise InputError(f"{' or '.join(str(root) for _, root in folders.roots())}: changed during the run")
    return generator
