"""Times the page in Chromium: 500 pictures, and one of 24 megapixels with 10,000 objects.

The large picture's objects are those of a small one, repeated, so that it need not be counted first.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import psutil
from playwright.sync_api import sync_playwright

import training
from synthgen.common.drawing import save_picture
from training.app.views import id_of
from training.counter.candidates import Candidates
from training.detecting.detections import Detections
from training.project.searches import save_search

PITCH, COLUMNS, ROWS = 49, 5, 5  # of the small picture
REPEATS = 25, 16  # across and down
# Milliseconds from a call to the frame after the total or the title has changed, and the picture is there.
TIMED = """async ([action, values]) => {
    const session = await import("/static/session.js"), start = performance.now();
    await (action === "step" ? session.open(values) : session.change(action, values));
    await document.getElementById("screen").decode();
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""
FRAMES = """async () => {
    const { pan, zoomBy } = await import("/static/viewport.js"), times = [];
    for (let index = 0, last = performance.now(); index < 90; index++) {
        index < 45 ? zoomBy(1.05) : pan(9, 5);
        await new Promise(requestAnimationFrame);
        times.push(-last + (last = performance.now()));
    }
    return times;
}"""


def prepare(folder):
    small = np.full((ROWS * PITCH, COLUMNS * PITCH, 3), 225, np.uint8)
    for x, y in np.ndindex(COLUMNS, ROWS):
        cv2.circle(small, (x * PITCH + 24, y * PITCH + 24), 15, (60, 110, 50), -1, cv2.LINE_AA)
    save_picture(folder / "large.jpg", np.tile(small, (REPEATS[1], REPEATS[0], 1)))
    for index in range(500):
        save_picture(folder / f"small {index}.png", small)
    count = training.count(small)
    seen = replace(count.candidates.found, looks=count.candidates.looks)[count.chosen]
    shifts = np.array(list(np.ndindex(*REPEATS))) * small.shape[1::-1]
    found = Detections.join([seen.moved(np.ones(2), shift) for shift in shifts])
    with training.Project(folder) as project:
        repeated = replace(count, candidates=Candidates.of(found, count.candidates.names))
        save_search(project["large.jpg"].results().search_file, repeated)
        for name in project.names:
            project.row(name)
        for name in project.names[:2]:
            project[name].results().preview("screen")


def report(name, milliseconds):
    print(f"| {name} | {statistics.median(milliseconds):.0f} | {max(milliseconds):.0f} |")


with tempfile.TemporaryDirectory() as temporary, sync_playwright() as playwright:
    prepare(Path(temporary))
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    command = [sys.executable, "-m", "training.run", "app", temporary, "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[0]
            print("| Milliseconds | Median | Most |\n|---|---|---|")
            start = time.perf_counter()
            page.goto(address)
            page.locator("#pictures li").nth(500).wait_for()
            report("the list of 501 pictures, from a new server", [1000 * (time.perf_counter() - start)])
            page.locator("#kinds b").wait_for()
            page.evaluate(TIMED, ["add", {"x": 1, "y": 1}])  # waits for the counter to be imported
            for name in ("small 0.png", "large.jpg"):
                other = id_of("small 1.png")
                visits = [page.evaluate(TIMED, ["step", id]) for id in [other, id_of(name)] * 3]
                report(f"{name}: opening it", visits[1::2])
                points = [(24 + PITCH * index, 24) for index in range(COLUMNS)]
                report(f"{name}: a strike", [page.evaluate(TIMED, ["strike", {"at": at}]) for at in points])
                report(f"{name}: an addition", [page.evaluate(TIMED, ["add", {"x": x, "y": y}]) for x, y in points])
            report(f"large.jpg, {page.inner_text('#total')} objects: a frame of zoom or pan", page.evaluate(FRAMES))
            for number in (50, 500):
                for index in range(number):
                    page.request.get(f"{address}/pictures/{id_of(f'small {index}.png')}")
                print(f"server after {number} pictures: {psutil.Process(server.pid).memory_info().rss >> 20} MB")
        finally:
            server.kill()
