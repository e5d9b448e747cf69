import io
import mimetypes
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from pictures import swapped_profile
from PIL import Image

from synthgen.common.drawing import encode_picture
from training.app.server import create_app

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")


@pytest.fixture
def address():
    command = [sys.executable, "-m", "training.run", "app", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().split()[0]
        server.terminate()


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_page_in_a_browser(address, table, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    Image.fromarray(table.image).save(tmp_path / "table.png")
    (tmp_path / "<b>.png").write_text("not a picture")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        requests, faults = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", faults.append)
        page.goto(address)
        counts = page.locator("#groups b")

        def click(box):
            zoom = page.locator("canvas").bounding_box()["width"] / 300
            page.locator("canvas").click(
                position={"x": (box[0] + box[2]) / 2 * zoom, "y": (box[1] + box[3]) / 2 * zoom}
            )

        def download(text):
            with page.expect_download() as started:
                page.get_by_text(text, exact=True).click()
            return started.value.path()

        page.set_input_files("#photo", tmp_path / "<b>.png")
        expect(page.locator("#status")).to_have_text(re.compile("^<b>.png: cannot be read"))
        page.set_input_files("#photo", tmp_path / "table.png")
        expect(counts).to_have_text(["12", "8"])
        click(table.squares[0])
        expect(counts).to_have_text(["8"])
        page.locator("#granularity").fill("0.4")
        expect(counts).to_have_text(["12", "8"])

        page.check("[value=correct]")
        click(table.discs[0])
        expect(counts).to_have_text(["11", "8"])
        click(table.discs[0])
        expect(counts).to_have_text(["12", "8"])
        assert len(download("CSV").read_text().splitlines()) == 21
        assert np.asarray(Image.open(download("masks"))).max() == 20

        page.click("#fit")
        expect(page.locator("#prototypes img")).to_have_count(3)
        page.screenshot(path=tmp_path / "page.png")
        page.get_by_role("button", name="Remove").nth(1).click()
        expect(counts).to_have_text(["12"])
        edited = np.asarray(Image.open(download("edited picture")))
    assert edited[table.labels > 12].min() > 180 and (edited == table.image)[np.isin(table.labels, range(1, 13))].all()
    assert not faults and all(url.startswith((address, "data:")) for url in requests)


def test_other_sites_and_stale_photos_are_refused():
    client = create_app().test_client()
    assert client.get("/").status_code == 200
    assert client.get("/", headers={"Host": "elsewhere.example"}).status_code == 400
    upload = {"photo": (io.BytesIO(), "a.png")}
    assert client.post("/photos", data=upload, headers={"Origin": "http://elsewhere.example"}).status_code == 403
    assert "no longer open" in client.post("/photos/old/regroup", data="{}").json["error"]


def test_scripts_are_served_as_scripts_whatever_the_system_says(monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    assert create_app().test_client().get("/static/page.js").mimetype == "text/javascript"


def test_an_uploaded_stack_is_read_as_the_commands_read_it(table):
    stack = io.BytesIO()
    tifffile.imwrite(stack, np.stack([table.image, table.image // 2]), imagej=True, metadata={"axes": "ZYXS"})
    client = create_app().test_client()

    def upload(z):
        return client.post("/photos", data={"photo": (io.BytesIO(stack.getvalue()), "a.tif"), "z": z}).json

    assert upload("")["error"].startswith("a.tif: has the axes ZYX")
    assert [group["count"] for group in upload("max")["groups"]] == [12, 8]


def test_the_edited_picture_keeps_its_pixels_and_profile(table):
    photo = io.BytesIO(encode_picture(table.image, ".png", swapped_profile()))
    client = create_app().test_client()
    url = client.post("/photos", data={"photo": (photo, "a.png")}).json["url"]
    edited = Image.open(io.BytesIO(client.get(f"{url}/edited.png").data))
    assert np.array_equal(edited, table.image) and edited.info["icc_profile"] == swapped_profile()
