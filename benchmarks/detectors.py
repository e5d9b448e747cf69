"""Trained detectors side by side, and clustering on the similarity head against the classification features.

python benchmarks/detectors.py FSC147_DIR CELLS_DIR RUN...
"""

import sys
from pathlib import Path

from synthgen import Generator
from training.evaluation import examples
from training.evaluation.counting import evaluate_counter
from training.evaluation.thresholds import evaluate_thresholds

fsc147, cells, *runs = map(Path, sys.argv[1:])
shapes = examples.generated(Generator("inshape", "test"), 60)
slides = examples.read("cells", cells, limit=20)
photos, pairs = examples.read("fsc147", fsc147), examples.read("fsc147-pairs", fsc147, limit=20)


def report(title: str, figures: dict, *names: str) -> None:
    print(f"  {title}:", ", ".join(f"{name} {figures[name]:.3f}" for name in names), flush=True)


for run in runs:
    print(run)
    report("InShape", evaluate_counter(shapes, False, weights=run), "box_ap50", "mask_ap50", "adjusted_rand_index")
    report("Cells", evaluate_counter(slides, False, weights=run), "mae", "nmae", "f1")
    report("Cells, best threshold", evaluate_thresholds(slides, run), "mae", "nmae", "threshold")
    report("FSC-147, exemplars", evaluate_counter(photos, True, weights=run), "mae", "f1")
    report("FSC-147, none", evaluate_counter(photos[::3], False, weights=run), "mae", "f1")
    for name, labelled in (("InShape", shapes[:30]), ("FSC-147 pairs", pairs)):
        for descriptor in ("similarity", "classification"):
            figures = evaluate_counter(labelled, True, weights=run, match="seeds", descriptor=descriptor)
            report(f"{name}, seeds, {descriptor}", figures, "mae", "nmae", "f1")
