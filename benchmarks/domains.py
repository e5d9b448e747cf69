"""Counting one picture of each COCO set in a folder, side by side with another checkout; and a cold command.

python benchmarks/domains.py DOMAINS OTHER_CHECKOUT
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import REPEATS, measure
from skimage import data, io

# It uses only released names, so that any version can run it.
WARM = """
import json, sys, time
import skimage.data, training

training.count(skimage.data.coins()).labels
start = time.perf_counter()
for path, exemplars in json.load(sys.stdin):
    training.count(path, exemplars).labels
print(time.perf_counter() - start)
"""

domains, other = (Path(word).resolve() for word in sys.argv[1:])
checkouts = other, Path(__file__).resolve().parents[1]
pictures = []
for file in sorted(domains.glob("*/annotations.json")):
    records = json.loads(file.read_text())["images"]
    middle = records[len(records) // 2]
    pictures.append((str(file.parent / "images" / middle["file_name"]), middle["exemplars"]))


def warm(checkout: Path, inputs: list) -> float:
    command = [sys.executable, "-c", WARM]
    seconds = subprocess.check_output(command, input=json.dumps(inputs), cwd=checkout, text=True)
    return float(seconds) / len(inputs)


def cold(checkout: Path, photo: Path) -> float:
    os.chdir(checkout)
    return statistics.median(measure(*REPEATS, "count", photo).seconds for _ in range(5))


def report(name: str, seconds: list[float]) -> None:
    print(f"| {name} | {seconds[0]:.2f} | {seconds[1]:.2f} | {seconds[0] / seconds[1]:.1f}x |", flush=True)


print(f"| Seconds a picture, of {len(pictures)} | The other | This | Faster |\n|---|---|---|---|")
report("with exemplars", [warm(checkout, pictures) for checkout in checkouts])
report("with none", [warm(checkout, [(path, None) for path, _ in pictures]) for checkout in checkouts])
with tempfile.TemporaryDirectory() as folder:
    io.imsave(photo := Path(folder, "coins.png"), data.coins())
    report("a cold `repeats count` of the coins", [cold(checkout, photo) for checkout in checkouts])
