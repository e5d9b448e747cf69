"""Photo -> fit -> dataset -> taught counter, judged on the other photos of the same FSC-147 class.

python benchmarks/own_objects.py FSC147_DIR PHOTO_NAME RUN
"""

import sys
from pathlib import Path

from measuring import REPEATS, SYNTHGEN, measure

import training
from training.evaluation import examples
from training.evaluation.counting import evaluate_counter

everything, out = examples.read("fsc147", Path(sys.argv[1])), Path(sys.argv[3])
first = next(example for example in everything if example.name == sys.argv[2])
others = [example for example in everything if example.kinds.keys() == first.kinds.keys() and example is not first]
training.fit(first.load(), first.exemplars()).save(out / "fit")
recipe = Path(__file__).parents[1] / "datasets" / "own-objects.toml"
measure(*SYNTHGEN, "coco-repeat", "--objects", out / "fit", "--recipe", recipe, "--n", 500, "--out", out / "data")
measure(*REPEATS, "teach", out / "data", "--out", out / "taught")
for name, weights in (("shipped", None), ("taught", out / "taught")):
    for exemplars in (True, False):
        figures = evaluate_counter(others, exemplars, weights=weights)
        print(
            f"{name}, {exemplars=}: MAE {figures['mae']:.1f}, F1 {figures['f1']:.3f} on {len(others)} {[*first.kinds]}"
        )
