"""The whole job: generate what is missing, train both models, fit, evaluate and report."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from synthgen.common.errors import InputError
from synthgen.common.files import require_absent, write_atomic
from synthgen.shards import manifest
from synthgen.shards.dataset import Dataset
from synthgen.shards.generator import Generator
from synthgen.shards.writer import write_dataset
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

TRAINERS: dict[str, Callable[..., dict[str, Any]]] = {"detector": train_detector, "decoder": pretrain_decoder}


@dataclass
class Job:
    config: Config
    out: Path
    folders: dict[str, Path | None]  # the datasets that the user named, by recipe
    real_sets: list[tuple[str, Path]]
    say: Callable[[str], None]

    def run(self, overwrite: bool) -> dict[str, Any]:
        if loop.rank_and_world()[1] > 1:
            raise InputError("torchrun: runs `train detector` or `train decoder`, not the whole job")
        for name in ("metrics.json", "report.html"):
            require_absent(self.out / name, overwrite)
        # Read first, so that a wrong folder or backbone is refused before the training and not after it.
        real = {f"{name} ({root})": examples.read(name, root) for name, root in self.real_sets}
        found = {name: Dataset(folder) for name, folder in self.folders.items() if folder}
        frozen_vit(self.config.decoder.backbone, (self.config.decoder.block,))
        self.metrics: dict[str, Any] = {"config": self.config, "data": {}, "training": {}, "count": {}, "fit": {}}
        self.seconds: dict[str, float] = {}
        self.report = Report()
        with loop.run_folder(self.out, TRAINERS if overwrite else ()):
            with self._stage("data"):
                needed = dict.fromkeys(["inshape", "coco-repeat", *self.config.job.detector_data])
                data: dict[str, Dataset] = {
                    name: found[name] if name in found else self._dataset(name, overwrite) for name in needed
                }
            self._train("detector", [data[name] for name in self.config.job.detector_data])
            self._train("decoder", [data["coco-repeat"]])
            self._evaluate(data, real)
            self.metrics["data"] = {
                name: dataset.identity | {"sources": _sources(dataset)} for name, dataset in data.items()
            }
            results = msgspec.to_builtins(self.metrics | {"seconds": self.seconds})
            write_atomic(self.out / "report.html", self.report.html(results))
            write_atomic(self.out / "metrics.json", msgspec.json.format(msgspec.json.encode(results), indent=1))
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
            header = TRAINERS[kind](getattr(self.config, kind), datasets, self.out)
        self.metrics["training"][kind] = {key: header[key] for key in ("step", "seconds", "waiting", "curve")}

    def _evaluate(self, data: dict[str, Dataset], real: dict[str, list[Example]]) -> None:
        sizes = self.config.job
        unseen = {name: Generator(data[name].manifest.recipe, "test") for name in ("inshape", "coco-repeat")}
        with self._stage("count"):
            self._count("inshape", examples.generated(unseen["inshape"], sizes.test_images), False)
            self._count("coins", examples.coins(), False)
            for name, labelled in real.items():
                self._count(name, labelled, False)
                if any(example.exemplars() for example in labelled):
                    self._count(f"{name}, exemplars", labelled, True)
        with self._stage("fit"):
            self._fit("coco-repeat", examples.generated(unseen["coco-repeat"], sizes.fitted_images), "fast")
            self._fit("coins", examples.coins(), "fast")
            self._fit("coins", examples.coins(), "crops")
            for name, labelled in real.items():
                self._fit(name, labelled[: sizes.fitted_images], "fast")

    def _count(self, name: str, labelled: Iterable[Example], exemplars: bool) -> None:
        observe = partial(self.report.add_count, name)
        self.metrics["count"][name] = evaluate_counter(labelled, exemplars, observe, weights=self.out)

    def _fit(self, name: str, labelled: Iterable[Example], method: str) -> None:
        title, numbers = f"{name}, {method}", itertools.count(1)

        def observe(example: Example, scene: Scene) -> None:
            self.report.add_fit(title, example, scene)
            scene.save(self.out / "fits" / f"{name.split()[0]}-{method}-{next(numbers)}", overwrite=True)

        options = {"method": method, "weights": self.out, "crops": self.config.crops, "progress": True}
        self.metrics["fit"][title] = evaluate_fits(labelled, True, observe, lpips=False, **options)


def _sources(dataset: Dataset) -> list[str]:
    return [source.name for source in dataset.manifest.splits[dataset.split].sources]
