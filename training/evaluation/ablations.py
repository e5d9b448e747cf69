"""The rows of the paper's ablation table, as settings of the method `crops`."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from tqdm import tqdm

from synthgen.common.drawing import encode_picture
from synthgen.common.errors import InputError
from synthgen.common.files import require_absent
from synthgen.common.folders import OutputFolder, output_folder
from synthgen.common.settings import require_same
from training.config import CropsConfig
from training.evaluation.examples import Example
from training.evaluation.fitting import evaluate_fits, summarize_fits
from training.evaluation.folder import ABLATIONS_FILE, EVALUATION, METRICS_FILE
from training.scene.scene import Scene
from training.scene.storage import prototype_strip

# What every row starts from: the paper's full model, which has no locations and its own rule of selection.
_UNSUPERVISED = {
    "exemplar_loss": False,
    "location_loss": False,
    "least_gain": 1e-5,
    "gain_share": 0,
    "merge_parts": False,
}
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
    done: dict[str, Any] = {}
    with output_folder(folder, EVALUATION) as out:
        out.require_free([ABLATIONS_FILE, METRICS_FILE])
        out.begin(settings, overwrite)
        if (path := out.work / ABLATIONS_FILE).exists():
            try:
                saved, done = msgspec.json.decode(path.read_bytes(), type=tuple[dict[str, Any], dict[str, Any]])
            except msgspec.DecodeError as error:
                raise InputError(f"{path}: is damaged: {error}") from None
            require_same(path, saved, settings)
        else:
            require_absent(out.work / METRICS_FILE, overwrite=False)
        for example, name in tqdm(
            [(example, name) for example in examples for name in ABLATIONS], unit="fit", disable=None
        ):
            if example.name not in done.setdefault(name, {}):
                crops = msgspec.structs.replace(config, **_UNSUPERVISED | ABLATIONS[name])
                observe = partial(_save_pictures, out, name.replace(" ", "-"))
                figures = evaluate_fits([example], True, observe, lpips, method="crops", crops=crops, **options)
                done[name][example.name] = figures["rows"][0]
                out.write(ABLATIONS_FILE, msgspec.json.encode([settings, done]))
        table = {name: summarize_fits([done[name][example.name] for example in examples]) for name in ABLATIONS}
        out.stage_all({METRICS_FILE: json.dumps(table, indent=1).encode()})
        out.finish()
    return table


def _save_pictures(out: OutputFolder, row: str, example: Example, scene: Scene) -> None:
    out.write(f"{row}/{example.name}.jpg", encode_picture(scene.render(), ".jpg"))
    if len(scene):
        out.write(f"{row}/{example.name}.prototype.png", encode_picture(prototype_strip(scene, 0), ".png"))
