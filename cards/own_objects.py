"""Draw docs/own-objects.jpg: generated photos, the cut-outs that `repeats cut` takes from them, and labelled samples.

python cards/own_objects.py
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from synthgen import Generator, load_recipe
from synthgen.common.drawing import outline_groups, save_picture, sheet
from training.cutting.folder import cut

SIDE = 240
SCALES = {"screw": 0.3, "nut": 0.17, "leaf": 0.26}
LOOK = ["size=720", "objects.sources=bank", "objects.kinds=1", "objects.palettes=natural", "layout.count=1"]
LOOK += ["layout.patterns=pack", "look.materials=wood", "look.shadow=0.6", "background.palettes=pale"]

with tempfile.TemporaryDirectory() as scratch:
    photos, mine, shown = Path(scratch, "photos"), Path(scratch, "mine"), []
    for seed, (name, scale) in enumerate(SCALES.items()):
        recipe = load_recipe(overrides=[*LOOK, f"objects.silhouettes={name}", f"objects.scale={scale}"])
        shown.append(Generator(recipe, seed=seed)[0].image)
        save_picture(photos / name / "1.jpg", shown[-1])
    cut(photos, mine)
    checks = np.where((np.indices((SIDE, SIDE)) // 12).sum(0) % 2, 235, 210).astype(np.uint8)
    cutouts = []
    for name in SCALES:
        tile, cutout = Image.fromarray(checks).convert("RGB"), Image.open(mine / "objects" / name / "1.png")
        tile.paste(cutout, ((SIDE - cutout.width) // 2, (SIDE - cutout.height) // 2), cutout)
        cutouts.append(np.asarray(tile))
    mixed = (s for s in Generator("detection", objects=mine).samples(range(200)) if len(set(s.objects["shape"])) > 1)
    labelled = [
        outline_groups(sample.image, sample.labels, [list(SCALES).index(shape) for shape in sample.objects["shape"]])
        for sample in itertools.islice(mixed, 9)
    ]
rows = [[shown[row], cutouts[row], *labelled[3 * row : 3 * row + 3]] for row in range(3)]
save_picture(Path(__file__).parents[1] / "docs" / "own-objects.jpg", sheet(list(itertools.chain(*rows)), 5, SIDE))
