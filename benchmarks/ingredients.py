"""What each ingredient of the training data adds: short runs of the detector on ever more of counter-mix.

python benchmarks/ingredients.py COCO_DIR FSC147_DIR CELLS_DIR RUN
"""

import sys
from pathlib import Path

from synthgen import Dataset, Generator, load_recipe, write_dataset
from training.config import load_config
from training.evaluation import examples
from training.evaluation.counting import evaluate_counter
from training.learning.detector_training import train_detector

coco, fsc147, cells, out = map(Path, sys.argv[1:])
NO_MICROSCOPY = [f"styles.{style}.weight=0" for style in ("glowing", "stained", "tissue")]
DATA = {
    "InShape alone": Generator("inshape"),
    "counter-mix without COCO pixels or microscopy": Generator(load_recipe("counter-mix", overrides=NO_MICROSCOPY)),
    "with COCO cut-outs and photos": Generator(load_recipe("counter-mix", overrides=NO_MICROSCOPY), coco=coco),
    "with glowing, stained and packed cells too": Generator("counter-mix", coco=coco),
}
config = load_config(overrides=["detector.crop=160", "detector.schedule.steps=100"]).detector
photos, slides = examples.read("fsc147", fsc147, limit=24), examples.read("cells", cells, limit=3)
print("| Training data | FSC MAE, exemplars | FSC MAE, none | Cells MAE |\n|---|---|---|---|")
for number, (name, generator) in enumerate(DATA.items()):
    run = out / str(number)
    write_dataset(generator, run / "data", config.schedule.steps * config.schedule.batch, workers=1)
    train_detector(config, [Dataset(run / "data")], run)
    tests = (photos, True), (photos, False), (slides, False)
    print(f"| {name} |", *(f"{evaluate_counter(*test, weights=run)['mae']:.1f} |" for test in tests), flush=True)
