"""The IoU of `repeats cut`'s masks, on generated photos of shaded objects with shadows.

python benchmarks/cutting.py
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from synthgen import Generator, load_recipe
from training.cutting.folder import cut

SILHOUETTES = ["ring", "nut", "screw", "star", "leaf", "car", "rod", "cross", "bottle", "bug", "box", "worm"]
LOOK = ["size=1000", "objects.sources=bank", "objects.kinds=1", "objects.scale=[0.12,0.35]", "objects.palettes=natural"]
LOOK += ["objects.part_count=[0,2]", "layout.patterns=poisson-disc", "look.shadow=[0.4,0.7]", "camera.uneven_light=0.1"]

with tempfile.TemporaryDirectory() as scratch:
    photos, out, truth = Path(scratch, "photos"), Path(scratch, "out"), {}
    for number, name in enumerate(SILHOUETTES):
        count = 3 if number % 4 == 1 else 1
        recipe = load_recipe(overrides=[*LOOK, f"objects.silhouettes={name}", f"layout.count={count}"])
        samples = map(Generator(recipe, "test", seed=number).__getitem__, itertools.count())
        sample = next(s for s in samples if len(s) and not (s.labels[[5, -5]].any() or s.labels[:, [5, -5]].any()))
        (photos / name).mkdir(parents=True)
        Image.fromarray(sample.image).save(photos / name / "a.jpg", quality=92)
        truth[f"{name}/a.jpg"] = sample.labels
    masks: dict[str, list[np.ndarray]] = {name: [] for name in truth}
    for photo in cut(photos, out, on_passed_over=print).photos:
        for cutout in photo.cutouts:
            alpha = Image.new("L", (photo.width, photo.height))
            alpha.paste(Image.open(out / cutout.file).getchannel("A"), cutout.box[:2])
            masks[photo.name].append(np.asarray(alpha) >= 128)
    scores = []
    for name, labels in truth.items():
        for true in (labels == label for label in range(1, labels.max() + 1)):
            scores.append(max(((mask & true).sum() / (mask | true).sum() for mask in masks[name]), default=0))
            print(f"{name}: {scores[-1]:.3f}")
    found = sum(map(len, masks.values()))
    print(f"{len(scores)} objects, {found} cut-outs; IoU mean {np.mean(scores):.3f}, least {min(scores):.3f}")
