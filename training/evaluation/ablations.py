"""The rows of the paper's ablation table, as settings of `--method crops`."""

from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from tqdm import tqdm

from synthgen.common.drawing import save_picture
from synthgen.common.errors import InputError
from synthgen.common.files import sole_writer, write_atomic
from synthgen.common.settings import difference
from training.config import CropsConfig
from training.evaluation.examples import Example
from training.evaluation.fitting import evaluate_fits, summarize_fits
from training.scene.scene import Scene
from training.scene.storage import prototype_strip

_UNSUPERVISED = {"exemplar_loss": False, "location_loss": False}
ABLATIONS: dict[str, dict[str, Any]] = {
    "full model": {},
    "no appearance head": {"appearance": False},
    "no sparsity": {"sparsity": 0.0},
    "direct full-image optimisation": {"pretrained": False, "whole_image": True},
    "no pretraining": {"pretrained": False},
    "no crops": {"whole_image": True},
    "no refinement": {"refine_steps": 0},
    "exemplar and location losses": {"exemplar_loss": True, "location_loss": True},
    "uniform scale prior": {"scale_prior": "uniform"},
}


def run_ablations(
    examples: list[Example], data: str, config: CropsConfig, folder: Path, lpips: bool, overwrite: bool, **options: Any
) -> dict[str, Any]:
    """Every row on every image. Finished fits are kept in `folder`, so that the same call resumes.

    `data` names the data set, since two of them may have images of the same names.
    """
    settings = {"data": data, "crops": config, "lpips": lpips, **{name: str(value) for name, value in options.items()}}
    path = folder / "ablations.json"
    done: dict[str, Any] = {}
    with sole_writer(folder):
        if path.exists() and not overwrite:
            try:
                saved, done = msgspec.json.decode(path.read_bytes(), type=tuple[dict[str, Any], dict[str, Any]])
            except msgspec.DecodeError as error:
                raise InputError(f"{path}: is damaged: {error}") from None
            if found := difference(saved, settings):
                raise InputError(f"{path}: was made with {found}; choose another --out, or pass --overwrite")
        for example, name in tqdm(
            [(example, name) for example in examples for name in ABLATIONS], unit="fit", disable=None
        ):
            if example.name not in done.setdefault(name, {}):
                crops = msgspec.structs.replace(config, **_UNSUPERVISED | ABLATIONS[name])
                observe = partial(_save_pictures, folder / name.replace(" ", "-"))
                figures = evaluate_fits([example], True, observe, lpips, method="crops", crops=crops, **options)
                done[name][example.name] = figures["rows"][0]
                write_atomic(path, msgspec.json.encode([settings, done]))
    return {name: summarize_fits([done[name][example.name] for example in examples]) for name in ABLATIONS}


def _save_pictures(folder: Path, example: Example, scene: Scene) -> None:
    save_picture(folder / f"{example.name}.jpg", scene.render())
    if len(scene):
        save_picture(folder / f"{example.name}.prototype.png", prototype_strip(scene, 0))
