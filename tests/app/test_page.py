"""The page in Chromium. Set SCREENSHOTS to a folder to get a picture of each test's last state."""

import base64
import io
import os
import re
import shutil
import subprocess
import sys
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tifffile
from huggingface_hub.constants import HF_HUB_CACHE
from pictures import middle
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from synthgen.common.drawing import encode_picture
from training.app.server import create_app
from training.project.background import Background
from training.teaching import teach as teaching

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
DROP = """files => {
    const dataTransfer = new DataTransfer();
    for (const [name, text] of Object.entries(files))
        dataTransfer.items.add(new File([Uint8Array.from(atob(text), letter => letter.charCodeAt(0))], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def tab(browser, request):
    """It fails its test if a script does, or if anything is fetched from elsewhere."""
    tab = browser.new_page(viewport={"width": 1366, "height": 768})
    addresses, faults = [], []
    tab.on("request", lambda sent: addresses.append(sent.url))
    tab.on("pageerror", lambda error: faults.append(error))
    yield tab
    if folder := os.environ.get("SCREENSHOTS"):
        tab.screenshot(path=Path(folder, f"{request.node.name}.png"))
    tab.close()
    assert not faults and all(re.match(r"(blob:)?http://127\.0\.0\.1:|data:", address) for address in addresses)


@pytest.fixture
def background(project):
    background = Background(project)
    background.start()
    yield background
    background.stop()


@pytest.fixture
def address(background):
    server = make_server("127.0.0.1", 0, create_app(background), threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.05]).start()
    yield f"http://127.0.0.1:{server.port}"
    server.shutdown()


@pytest.fixture
def page(address, tab):
    tab.goto(address)
    expect_counts(tab, 12, 8)
    return tab


@contextmanager
def command(*arguments, **environment):
    """Gives the address of `repeats app`, and kills it at the end."""
    words = [sys.executable, "-m", "training.run", "app", "--no-browser", *map(str, arguments)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=os.environ | environment) as server:
        try:
            yield server.stdout.readline().split()[0]
        finally:
            server.kill()


def expect_counts(page, *numbers):
    expect(page.locator("#kinds b")).to_have_text([str(number) for number in numbers])
    expect(page.locator("#saved")).to_have_text("Saved")
    expect(page.locator("#total")).to_have_text(str(sum(numbers)))


def on_screen(page, point):
    box = page.locator("#sheet").bounding_box()
    zoom = box["width"] / 300
    return box["x"] + point[0] * zoom, box["y"] + point[1] * zoom


def click(page, box, **options):
    page.mouse.click(*on_screen(page, middle(box)), **options)


def drag(page, first, *others):
    page.mouse.move(*on_screen(page, first))
    page.mouse.down()
    for point in others:
        page.mouse.move(*on_screen(page, point))
    page.mouse.up()


def drop(page, files):
    page.evaluate(DROP, {name: base64.b64encode(content).decode() for name, content in files.items()})


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("button", name=name).click()
    return started.value.path().read_bytes()


def test_a_click_does_what_it_said_once_and_survives_a_reload(page, table):
    page.keyboard.press("x")
    page.mouse.move(*on_screen(page, middle(table.discs[0])))
    expect(page.locator("#hint")).to_have_text("Click to strike this “group 1”.")
    click(page, table.discs[0])
    click(page, table.discs[1])
    expect_counts(page, 10, 8)
    page.keyboard.press("a")
    click(page, table.discs[0], click_count=2)
    expect_counts(page, 11, 8)
    page.reload()
    expect_counts(page, 11, 8)
    page.keyboard.press("Control+z")
    expect_counts(page, 10, 8)
    page.click("#redo")
    expect_counts(page, 11, 8)
    page.locator("#granularity").fill("1")
    expect(page.locator("#undo")).to_have_attribute("title", "Undo: set the granularity")
    expect(page.locator("#total")).to_have_text("19")


def test_kinds_are_named_lassoed_and_measured_in_a_zoomed_picture(page, project, table):
    page.get_by_label("Name of group 1").fill("<i>disc</i>")
    page.keyboard.press("Enter")
    page.get_by_label("Colour of <i>disc</i>").fill("#ff00ff")
    page.click("#tool-assign")
    page.select_option("#kind", label="a new kind…")
    page.fill("#kind-name", "left")
    page.keyboard.press("Enter")
    drag(page, (2, 2), (120, 2), (120, 238), (2, 238))
    expect(page.locator("#kinds b").last).to_have_text("8")
    expect(page.get_by_label("Name of left")).to_be_visible()
    page.click("#tool-region")
    drag(page, (2, 2), (180, 120))
    expect(page.locator("#regions b")).to_have_text("6")

    page.click("#tool-scale")
    before = on_screen(page, (150, 120)), page.locator("#sheet").bounding_box()["width"]
    page.mouse.move(*before[0])
    page.mouse.wheel(0, -200)
    page.wait_for_function(f"() => document.querySelector('#sheet').getBoundingClientRect().width > {before[1] + 99}")
    assert on_screen(page, (150, 120)) == pytest.approx(before[0], abs=2)
    drag(page, (100, 120), (200, 120))
    page.fill("#length", "50")
    page.keyboard.press("Enter")
    expect(page.locator("#scale-text")).to_contain_text("mm")
    assert project["a.png"].scale.pixel_size == pytest.approx(0.5, rel=0.01)
    assert project.settings.colors == {"<i>disc</i>": "#ff00ff"} and not page.locator("i").count()


def test_examples_narrow_the_count_and_a_removed_kind_stays_out(page, table):
    page.click("#tool-pick")
    click(page, table.squares[0])
    expect_counts(page, 8)
    page.click("#restore")
    expect_counts(page, 12, 8)
    page.click("#tool-example")
    for number, box in enumerate(table.discs[:3], 1):
        click(page, box)
        expect(page.locator("#examples")).to_contain_text(f"like {number} example")
        expect(page.locator("#notice")).to_be_hidden()
    expect_counts(page, 12)
    page.click("#tool-add")
    click(page, table.squares[0])
    expect_counts(page, 12, 1)
    page.click("#clear-examples")
    expect_counts(page, 12, 8)
    page.get_by_label("Remove group 1").dblclick(delay=150)
    expect_counts(page, 8)
    page.click("#tool-example")
    drag(page, table.discs[1][:2], table.discs[1][2:])
    expect(page.locator("#examples")).to_contain_text("like 1 example")
    expect(page.locator("#notice")).to_be_hidden()
    page.click("#clear-examples")
    expect_counts(page, 8)


def test_dropped_pictures_become_one_table_and_take_no_earlier_clicks(page, project, table):
    page.keyboard.press("x")
    with project.store.editing:  # the click waits, as behind any slow change
        click(page, table.discs[0])
        strips = {f"{index}.png": encode_picture(table.image[:120] + index, ".png") for index in range(2)}
        drop(page, strips | {"copy.png": project["a.png"].path.read_bytes(), "<b>.png": b"text", "x.txt": b"text"})
    expect(page.locator("#message")).to_contain_text("x.txt: is not in a format")
    expect(page.locator("#pictures b")).to_have_text(["10", "10", "", "19", "20", "20"])
    page.get_by_role("button", name="<b>.png").click()
    expect(page.locator("#notice")).to_contain_text("<b>.png: cannot be read")

    page.click("#open-table")
    expect(page.locator("tfoot td").nth(2)).to_have_text("79")
    page.get_by_label("ImageJ ROIs").check()
    with zipfile.ZipFile(io.BytesIO(download(page, "Everything"))) as archive:
        assert len(archive.read("objects.csv").splitlines()) == 80 and "b.png.rois.zip" in archive.namelist()
    expect(page.locator("#export-status")).to_contain_text("without 1 picture")


def test_a_failed_download_is_a_message_on_the_page(page, project):
    page.click("#open-table")
    for picture in project:
        picture.path.write_text("no longer a picture")
    page.get_by_role("button", name="counts.csv").click()
    expect(page.locator("#export-status")).to_contain_text("The download failed: a.png: cannot be read")


def test_a_channel_stays_with_its_picture(page, table):
    stack = io.BytesIO()
    tifffile.imwrite(stack, np.stack([table.image[:120, :, 1]] * 2), imagej=True, metadata={"axes": "ZYX"})
    drop(page, {"stack.tif": stack.getvalue()})
    expect(page.locator("#notice")).to_contain_text("stack.tif: has the axes ZYX")
    for field, value in (("#z", "max"), ("#channel", "0")):
        page.fill(field, value)
        page.keyboard.press("Enter")
    expect(page.locator("#total")).to_have_text("10")
    drop(page, {"colour.png": encode_picture(table.image, ".png")})
    expect_counts(page, 12, 8)
    expect(page.locator("#channel")).to_have_value("")


def test_a_fit_is_edited_downloaded_and_marked_once_out_of_date(page, table):
    page.get_by_text("Fit and edit").click()
    page.click("#fit")
    expect(page.locator("#prototypes figcaption")).to_have_text(["group 1", "group 2"])
    page.select_option("#edit-which", "group 2")
    page.click("#edit")
    expect(page.locator("#full")).to_be_visible()
    edited = np.asarray(Image.open(io.BytesIO(download(page, re.compile("Picture$")))))
    assert edited[table.labels > 12].min() > 180 and (edited == table.image)[np.isin(table.labels, range(1, 13))].all()
    page.keyboard.press("x")
    click(page, table.discs[0])
    expect(page.locator("#stale")).to_be_visible()
    expect(page.locator("#prototypes figcaption").first).to_have_text("group 1 (out of date)")


def test_teaching_names_the_kinds_of_the_unchecked_pictures(page, monkeypatch):
    monkeypatch.setattr(teaching, "teach", partial(teaching.teach, steps=2))
    expect(page.locator("#teach")).to_be_disabled()
    page.get_by_label("Name of group 1").fill("disc")
    page.keyboard.press("Enter")
    page.click("#check-next")
    page.click("#teach")
    expect(page.locator("#teaching")).to_contain_text("disc: 12 labelled")
    page.keyboard.press("Escape")
    expect(page.get_by_label("Name of disc")).to_be_visible()
    expect(page.locator("#title")).to_have_text("b.png")
    expect_counts(page, 12, 8)
    page.click("#undo")
    expect(page.get_by_label("Name of group 1")).to_be_visible()


def test_the_layout_holds_on_a_tablet(page):
    page.set_viewport_size({"width": 768, "height": 1024})
    page.click("#toggle-list")
    for part in ("#stage", "#total", "#check-next", "#open-help", "#tool-scale", "#choose"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)


def test_a_killed_server_loses_nothing(tab, counted_folder, table, tmp_path):
    folder = shutil.copytree(counted_folder, tmp_path / "work")
    with command(folder, "--port", 0) as address:
        tab.goto(address)
        expect_counts(tab, 12, 8)
        tab.keyboard.press("x")
        click(tab, table.squares[0])
        tab.keyboard.press("Enter")
        expect(tab.locator("#title")).to_have_text("b.png")
        expect_counts(tab, 12, 8)
    expect(tab.locator("#problem")).to_contain_text("The server does not answer")
    with command(folder, "--port", address.rpartition(":")[2]):
        expect(tab.locator("#problem")).to_be_hidden()
        tab.keyboard.press("ArrowLeft")
        expect_counts(tab, 12, 7)
        expect(tab.locator("#checked")).to_be_checked()


def test_a_first_visit_whose_download_of_the_backbone_fails(tab, counted_folder, tmp_path):
    """`counted_folder` has brought the backbone into the usual cache."""
    cache = tmp_path / "hub"
    with command("--port", 0, HF_HUB_CACHE=str(cache), HF_HUB_OFFLINE="1", XDG_DATA_HOME=str(tmp_path)) as address:
        tab.goto(address)
        tab.get_by_role("button", name="Try a sample").click()
        expect(tab.locator("#problem")).to_contain_text("this network is downloaded from huggingface.co once")
        shutil.rmtree(cache, ignore_errors=True)
        cache.symlink_to(HF_HUB_CACHE)
        tab.click("#retry")
        expect(tab.locator("#total")).to_have_text("24")
        expect(tab.locator("#problem")).to_be_hidden()
