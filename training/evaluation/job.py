"""The whole job: generate what is missing, train both models, fit, evaluate and report."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from synthgen.common.errors import InputError
from synthgen.common.files import require_absent
from synthgen.common.folders import ResultKind, begins_with, output_folder
from synthgen.shards import manifest
from synthgen.shards.dataset import Dataset
from synthgen.shards.generator import Generator
from synthgen.shards.writer import write_dataset
from synthgen.sources.catalog import Summary
from training.config import Config
from training.evaluation import examples
from training.evaluation.counting import evaluate_counter
from training.evaluation.examples import Example
from training.evaluation.fitting import evaluate_fits
from training.evaluation.report import Report
from training.learning import loop
from training.learning.decoder_training import pretrain_decoder
from training.learning.detector_training import train_detector
from training.networks.backbones import frozen_vit
from training.scene.scene import Scene
from training.scene.storage import encode_fit, fit_files

TRAINERS: dict[str, Callable[..., dict[str, Any]]] = {"detector": train_detector, "decoder": pretrain_decoder}
_METRICS, _REPORT = "metrics.json", "report.html"


def _run_files(folder: Path) -> Iterator[str]:
    for kind in TRAINERS:
        yield from loop.weights_files(folder, kind)
    if begins_with(folder / _METRICS, rb'\{\s*"config": \{\s*"detector"'):
        yield _METRICS
    if begins_with(folder / _REPORT, rb".*<title>synthgen run</title>"):
        yield _REPORT
    for fit in folder.glob("fits/*"):
        if re.fullmatch(r".+-(fast|crops)-\d+", fit.name):
            yield from (f"fits/{fit.name}/{name}" for name in fit_files(fit))


_WEIGHTS = tuple(name for kind in TRAINERS for name in loop.weights_names(kind))
_RUN = ResultKind("run", _run_files, index=(_METRICS,), unrecorded=_WEIGHTS)


@dataclass
class WholeJob:
    config: Config
    out: Path
    folders: dict[str, Path | None]  # the datasets that the user named, by recipe
    real_sets: list[tuple[str, Path]]  # a layout's name, and a folder in that layout
    say: Callable[[str], None]

    def run(self, overwrite: bool) -> dict[str, Any]:
        if loop.rank_and_world()[1] > 1:
            raise InputError("torchrun: runs `train detector` or `train decoder`, not the whole job")
        with output_folder(self.out, _RUN) as self.folder:
            for name in (_METRICS, _REPORT):
                require_absent(self.out / name, overwrite)
            self.folder.require_free([_METRICS, _REPORT, *_WEIGHTS])
            # Read first, so that a wrong folder or backbone is refused before the training and not after it.
            real = {f"{name} ({root})": examples.read(name, root) for name, root in self.real_sets}
            given = {name: Dataset(folder) for name, folder in self.folders.items() if folder}
            frozen_vit(self.config.decoder.backbone, (self.config.decoder.block,))
            return self._run_stages(given, real, overwrite)

    def _run_stages(self, given: dict[str, Dataset], real: dict[str, list[Example]], overwrite: bool) -> dict[str, Any]:
        self.metrics: dict[str, Any] = {"config": self.config, "data": {}, "training": {}, "count": {}, "fit": {}}
        self.seconds: dict[str, float] = {}
        self.report = Report()
        self._fits: Counter[str] = Counter()  # how many are stored under each prefix
        with self._stage("data"):
            needed: dict[str, None] = dict.fromkeys(["inshape", "coco-repeat", *self.config.job.detector_data])
            data = {name: given[name] if name in given else self._dataset(name, overwrite) for name in needed}
        for name, dataset in data.items():
            self.metrics["data"][name] = dataset.identity | {"sources": [source.name for source in _sources(dataset)]}
        self.folder.begin([self.config, self.metrics["data"], list(real)], overwrite)
        self._train("detector", [data[name] for name in self.config.job.detector_data])
        self._train("decoder", [data["coco-repeat"]])
        self._evaluate(data, real)
        results = msgspec.to_builtins(self.metrics | {"seconds": self.seconds})
        figures = msgspec.json.format(msgspec.json.encode(results), indent=1)
        self.folder.stage_all({_REPORT: self.report.html(results).encode(), _METRICS: figures})
        self.folder.finish()
        return results

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        self.say(f"{name} ...")
        start = time.monotonic()
        yield
        self.seconds[name] = round(time.monotonic() - start, 1)

    def _dataset(self, name: str, overwrite: bool) -> Dataset:
        folder = Path("datasets", name)
        if not (folder / manifest.NAME).exists():
            folder, samples = self.out / "data" / name, getattr(self.config.job, name.replace("-", "_"))
            write_dataset(Generator(name), folder, samples, overwrite=overwrite, progress=True)
        return Dataset(folder)

    def _train(self, kind: str, datasets: list[Dataset]) -> None:
        with self._stage(f"train {kind}"):
            header = TRAINERS[kind](getattr(self.config, kind), datasets, self.folder.work)
        self.metrics["training"][kind] = {key: header[key] for key in ("step", "seconds", "waiting", "curve")}

    def _evaluate(self, data: dict[str, Dataset], real: dict[str, list[Example]]) -> None:
        sizes = self.config.job
        with self._stage("count"):
            self._count(*self._unseen("inshape", data["inshape"], sizes.test_images), exemplars=False)
            self._count("coins", examples.coins(), exemplars=False)
            for name, labelled in real.items():
                self._count(name, labelled, exemplars=False)
                if any(example.exemplars() for example in labelled):
                    self._count(f"{name}, exemplars", labelled, exemplars=True)
        with self._stage("fit"):
            self._fit(*self._unseen("coco-repeat", data["coco-repeat"], sizes.fitted_images), "fast")
            self._fit("coins", examples.coins(), "fast")
            self._fit("coins", examples.coins(), "crops")
            for name, labelled in real.items():
                self._fit(name, labelled[: sizes.fitted_images], "fast")

    def _unseen(self, name: str, trained_on: Dataset, count: int) -> tuple[str, list[Example]]:
        """Samples like those of a training set, and a name that says what they are."""
        others = [split for split in ("test", "val", "validation") if split != trained_on.split]
        splits = trained_on.manifest.splits
        if stored := next((split for split in others if split in splits and splits[split].written), None):
            return name, examples.read("synthgen", trained_on.folder, stored, limit=count)
        recipe = trained_on.manifest.recipe
        if any(source.kind != "built-in" for source in _sources(trained_on)):
            self.say(
                f"{trained_on.folder} has no test split, and its source folders are not known here, "
                "so built-in objects stand in for them."
            )
            name = f"built-in objects ({name} recipe)"
        return name, examples.generated(Generator(recipe, others[0]), count)

    def _count(self, name: str, labelled: Iterable[Example], exemplars: bool) -> None:
        observe = partial(self.report.add_count, name)
        self.metrics["count"][name] = evaluate_counter(labelled, exemplars, observe, weights=self.folder.work)

    def _fit(self, name: str, labelled: Iterable[Example], method: str) -> None:
        title, prefix = f"{name}, {method}", f"fits/{name.split()[0]}-{method}"

        def observe(example: Example, scene: Scene) -> None:
            self.report.add_fit(title, example, scene)
            self._fits[prefix] += 1
            files = encode_fit(scene).items()
            self.folder.stage_all({f"{prefix}-{self._fits[prefix]}/{file}": content for file, content in files})

        options = {"method": method, "weights": self.folder.work, "crops": self.config.crops, "progress": True}
        self.metrics["fit"][title] = evaluate_fits(labelled, True, observe, lpips=False, **options)


def _sources(dataset: Dataset) -> list[Summary]:
    return dataset.manifest.splits[dataset.split].sources
