"""The page's requests."""

import io
import mimetypes
import re
import secrets
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import flask
import msgspec
from werkzeug.exceptions import HTTPException

from synthgen.common.drawing import data_url, encode_picture, shrink_to
from synthgen.common.errors import InputError, Keyword
from synthgen.common.label_maps import encode_labels
from synthgen.common.rasters.planes import Plane
from synthgen.common.reading import read_photo
from training.app.workspace import Workspace
from training.common.tables import csv_text
from training.counter.result import Count
from training.fitting.methods import fit as fit_scene
from training.measuring.measurements import measure
from training.networks.loading import load_detector
from training.scene.storage import prototype_strip

_KEPT = 4  # photos, the latest used
_SHOWN_SIDE = 2400  # pixels; more is sharper on a large screen, and slower to send
_MOST_BYTES = 1 << 30
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html", ".csv": "text/csv"}


class _Request(msgspec.Struct):
    x: float = 0
    y: float = 0
    granularity: float = 0.5
    group: int = 0


def _index(field: str) -> int | None:
    """A field of the form that holds a number counted from 0, or nothing."""
    text = flask.request.form.get(field, "").strip()
    if text and not text.isdecimal():
        raise InputError(Keyword(field), f" {text}: must be a whole number" + (", or max" if field == "z" else ""))
    return int(text) if text else None


def _z_plane() -> Plane:
    return "max" if flask.request.form.get("z", "").strip().lower() == "max" else _index("z")


class _Upload(NamedTuple):
    name: str
    content: bytes
    channel: int | None
    z: Plane

    @contextmanager
    def as_file(self) -> Iterator[Path]:
        """So that it is read exactly as the commands read the same file."""
        suffix = Path(self.name).suffix
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "photo" + (suffix if re.fullmatch(r"\.[A-Za-z0-9]{1,8}", suffix) else ""))
            path.write_bytes(self.content)
            try:
                yield path
            except InputError as error:
                raise InputError(str(error).replace(str(path), self.name)) from None

    def objects_csv(self, found: Count) -> bytes:
        with self.as_file() as path:
            objects = measure(found, path, channel=self.channel, z=self.z).objects
        return csv_text(["image", *objects], ([self.name, *row] for row in zip(*objects.values(), strict=True)))


def create_app(weights: Path | None = None) -> flask.Flask:
    # Windows' registry may give other types, and a browser runs no script and applies no style that has one.
    for suffix, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    load_detector(weights)  # so that bad weights are refused now, and the first photo waits less
    app, lock = flask.Flask(__name__), threading.Lock()
    # Other names would let a web page that points its own name at this computer read the photos.
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=_MOST_BYTES)
    workspaces: dict[str, Workspace] = {}
    uploads: dict[str, _Upload] = {}

    def workspace(key: str) -> Workspace:
        if key not in workspaces:
            flask.abort(404, "This photo is no longer open. Drop it again.")
        workspaces[key] = workspaces.pop(key)  # to the end, as the latest used
        return workspaces[key]

    @app.before_request
    def refuse_other_sites() -> None:
        if flask.request.origin not in (None, flask.request.host_url.rstrip("/")):
            flask.abort(403, "Requests from other sites are refused.")

    @app.after_request
    def forbid_outside_content(response: flask.Response) -> flask.Response:
        response.headers["Content-Security-Policy"] = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
        return response

    @app.errorhandler(InputError)
    @app.errorhandler(msgspec.DecodeError)
    def explain_input(error: Exception) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 400

    @app.errorhandler(HTTPException)
    def explain_refusal(error: HTTPException) -> tuple[dict[str, str | None], int]:
        return {"error": error.description}, error.code or 500

    @app.get("/")
    def page() -> flask.Response:
        return app.send_static_file("index.html")

    @app.post("/photos")
    def open_photo() -> dict[str, Any]:
        file = flask.request.files["photo"]
        name = Path(file.filename or "photo").name
        upload = _Upload(name, file.read(), _index("channel"), _z_plane())
        with upload.as_file() as path:
            image, profile = read_photo(path, upload.channel, upload.z)
        with lock:
            key, opened = secrets.token_urlsafe(), Workspace(weights, name, image, profile)
            workspaces[key], uploads[key] = opened, upload
            for old in list(workspaces)[:-_KEPT]:
                del workspaces[old], uploads[old]
            return opened.state() | {"url": f"/photos/{key}", "width": image.shape[1], "height": image.shape[0]}

    @app.post("/photos/<key>/<any(regroup, pick, correct, remove):action>")
    def change(key: str, action: str) -> dict[str, Any]:
        asked = msgspec.json.decode(flask.request.data, type=_Request)
        with lock:
            opened = workspace(key)
            if action == "regroup":
                opened.regroup(asked.granularity)
            elif action == "pick":
                opened.pick(asked.x, asked.y)
            elif action == "correct":
                opened.correct(asked.x, asked.y)
            else:
                opened.remove(asked.group)
            return opened.state()

    @app.post("/photos/<key>/fit")
    def fit(key: str) -> dict[str, Any]:
        with lock:
            found = workspace(key).found
            scene = fit_scene(found.image, found=found)
        strips = [
            data_url(encode_picture(prototype_strip(scene, index), ".png"), "png") for index in range(len(scene.names))
        ]
        picture = data_url(encode_picture(shrink_to(scene.render(), 800), ".jpg"), "jpeg")
        return {"prototypes": list(zip(scene.names, strips, strict=True)), "reconstruction": picture}

    @app.get("/photos/<key>/<any('view.jpg', 'edited.png', 'mask.png', 'objects.csv'):file>")
    def download(key: str, file: str) -> flask.Response:
        with lock:
            opened = workspace(key)
            content = {
                "view.jpg": lambda: encode_picture(shrink_to(opened.edited, _SHOWN_SIDE), ".jpg", opened.profile),
                "edited.png": lambda: encode_picture(opened.edited, ".png", opened.profile),
                "mask.png": lambda: encode_labels(opened.found.labels),
                "objects.csv": lambda: uploads[key].objects_csv(opened.found),
            }[file]()
        name = f"{Path(opened.name).stem}.{file}"
        return flask.send_file(io.BytesIO(content), as_attachment=file != "view.jpg", download_name=name)

    return app
