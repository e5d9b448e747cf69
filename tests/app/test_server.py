import io
import mimetypes

import numpy as np
import pytest
from pictures import swapped_profile
from PIL import Image

from synthgen.common.drawing import encode_picture
from training.app.server import create_app
from training.app.views import id_of
from training.project.background import Background

A = f"/pictures/{id_of('a.png')}"


@pytest.fixture
def client(project):
    return create_app(Background(project)).test_client()


def test_other_sites_are_refused(client):
    assert client.get("/").status_code == 200
    assert "default-src 'self'" in client.get("/").headers["Content-Security-Policy"]
    assert client.get("/", headers={"Host": "elsewhere.example"}).status_code == 400
    assert client.post(f"{A}/check", headers={"Origin": "http://elsewhere.example"}).status_code == 403
    assert client.get(f"{A}/screen", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403


@pytest.mark.parametrize(
    ("address", "body"),
    [
        (f"{A}/add", '{"x": "left", "y": 1}'),
        (f"{A}/add", '{"x": 1}'),
        (f"{A}/add", "[1"),
        (f"{A}/strike", '{"at": [1, 2, 3]}'),
        (f"{A}/configure", '{"channel": -1}'),
        (f"{A}/_save", '{"label": "x"}'),
        ("/project/set_color", '{"kind": "a", "color": "red"}'),
        ("/pictures/zz/check", "{}"),
        (f"/pictures/{id_of('../a.png')}/check", "{}"),
    ],
)
def test_a_bad_request_gets_a_message_and_changes_nothing(client, project, address, body):
    response = client.post(address, data=body)
    assert response.status_code in (400, 404) and response.json["error"]
    assert project.undo() is None


def test_a_picture_that_is_not_counted_takes_no_corrections(client):
    assert "objects" not in client.post(f"{A}/configure", json={"channel": 0}).json
    assert client.post(f"{A}/add", json={"x": 5, "y": 5}).status_code == 409


def test_scripts_are_served_as_scripts_whatever_the_system_says(monkeypatch, project):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    assert create_app(Background(project)).test_client().get("/static/main.js").mimetype == "text/javascript"


def test_the_edited_picture_keeps_its_pixels_and_profile(client, project, table):
    picture = project.add_file("c.png", io.BytesIO(encode_picture(table.image[:120, :180], ".png", swapped_profile())))
    picture.fit()
    edited = Image.open(io.BytesIO(client.get(f"/pictures/{id_of('c.png')}/fit/edited.png").data))
    assert np.array_equal(edited, table.image[:120, :180]) and edited.info["icc_profile"] == swapped_profile()
