"""Every command and public call, on a small input and on one ten times as large. Times include start-up.

python benchmarks/breadth.py
"""

import sys
import tempfile
from pathlib import Path

from measuring import REPEATS, SYNTHGEN, measure, seeds

from synthgen.common.drawing import save_picture
from training.networks.checkpoints import read_header

TIMED = (
    "import time, synthgen{imports}\n{setup}\nstart = time.perf_counter()\n{call}\nprint(time.perf_counter() - start)"
)


def cases(folder: Path, times: int):
    """Each case's name and command. A Python call prints its own warm time."""
    data, photo, fit, samples = folder / "data", folder / "photo.jpg", folder / "fit", 100 * times
    save_picture(photo, seeds(8, 5) if times == 1 else seeds(25, 16))

    def call(setup: str, statement: str) -> list[object]:
        imports = ", training" * ("training" in setup + statement)
        return [sys.executable, "-c", TIMED.format(imports=imports, setup=setup, call=statement)]

    def train(kind: str, steps: int) -> list[object]:
        return [*REPEATS, "train", kind, "--data", data, "--out", folder, "--set", f"{kind}.schedule.steps={steps}"]

    yield "`synthgen inshape`, 100 samples", [*SYNTHGEN, "inshape", "--n", samples, "--out", data]
    yield "`synthgen coco-repeat`", [*SYNTHGEN, "coco-repeat", "--n", samples, "--out", folder / "repeat"]
    yield "`synthgen verify`", [*SYNTHGEN, "verify", data]
    yield "`synthgen preview`", [*SYNTHGEN, "preview", data]
    for form in ("coco", "yolo"):
        yield f"`synthgen export`, {form}", [*SYNTHGEN, "export", data, "--format", form, "--out", folder / form]
    yield "`Generator[i]`", call("g = synthgen.Generator(); g[0]", f"for i in range({samples}): g[i]")
    yield "`Dataset`, read through", call(f"d = synthgen.Dataset({str(data)!r})", "for sample in d: pass")
    yield "`repeats count`, 40 objects", [*REPEATS, "count", photo, "--out", folder / "count"]
    yield "`training.count`", call(f"training.count(p := {str(photo)!r})", "training.count(p).labels")
    yield "`repeats fit`", [*REPEATS, "fit", photo, "--out", fit]
    yield "`repeats edit --remove`", [*REPEATS, "edit", fit, "--remove", "--out", folder / "edited.png"]
    yield "`Scene.render`", call(f"scene = training.load_scene({str(fit)!r})", "scene.render()")
    yield "`repeats eval`, 2 images", [*REPEATS, "eval", "--dataset", "synthgen", "--root", data, "--limit", 2 * times]
    yield "`repeats train detector`, 2 steps", train("detector", 2 * times)
    yield "`repeats train decoder`, 2 steps", train("decoder", 2 * times)


with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
    print("| Small input | s | MB | Ten times, s | MB |\n|---|---|---|---|---|")
    for name, program in (("synthgen", SYNTHGEN), ("repeats", REPEATS)):
        print(f"| `{name} --help` | {min(measure(*program, '--help').seconds for _ in range(3)):.2f} | | | |")
    for (name, first), (_, second) in zip(cases(Path(small), 1), cases(Path(large), 10), strict=True):
        costs = measure(*first), measure(*second)
        cells = (
            f"{float(cost.output) if '-c' in first else cost.seconds:.2f} | {cost.megabytes:.0f}" for cost in costs
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    header = read_header(Path(large, "detector.safetensors"))
    print(f"\nThe detector's training waits for data {header['waiting'] / header['seconds']:.0%} of the time.")
    save_picture(crowd := Path(large, "crowd.jpg"), seeds(50, 40, pitch=36))
    cost = measure(*REPEATS, "fit", crowd, "--out", Path(large, "crowd"))
    print(f"A fit of 2,000 objects: {cost.output.split()[1]} elements, {cost.seconds:.0f} s, {cost.megabytes:.0f} MB.")
