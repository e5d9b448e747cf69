"""The page's requests. Each one is a call on a `Project` or a `Picture`."""

import inspect
import io
import mimetypes
import os
import typing
from collections.abc import Callable
from typing import IO, Any

import flask
import msgspec
from werkzeug.exceptions import HTTPException

from synthgen.common.drawing import encode_picture
from synthgen.common.errors import InputError
from training.app import downloads
from training.app.guards import guard
from training.app.views import id_of, picture_view, project_view
from training.project.background import Background
from training.project.picture import Picture

_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html", ".csv": "text/csv"}
_FOREVER = 365 * 24 * 3600  # seconds, for an address that holds a key of its content
_MOST_LOSSLESS = 4_000_000  # pixels; a larger PNG takes too long to make
_CORRECTIONS = ("add", "strike", "assign", "keep_kind", "remove_kind", "check")  # these need the picture's objects
_CHANGES = (
    *("configure", "add_example", "clear_examples", "learn", "rename_kind", "leave_out"),
    *("add_region", "rename_region", "remove_region", "set_scale", "clear_scale", "restore", "edit"),
)
_View = dict[str, Any]


def create_app(background: Background) -> flask.Flask:
    # Windows' registry may give other types, and a browser runs no script and applies no style that has one.
    for suffix, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app = flask.Flask(__name__)
    app.json.sort_keys = False  # type: ignore[attr-defined]
    guard(app)

    @app.errorhandler(InputError)
    @app.errorhandler(OSError)
    @app.errorhandler(msgspec.DecodeError)
    def explain_input(error: Exception) -> tuple[_View, int]:
        return {"error": str(error).replace(f"{background.project.folder}{os.sep}", "")}, 400

    @app.errorhandler(HTTPException)
    def explain_refusal(error: HTTPException) -> tuple[_View, int]:
        return {"error": error.description}, error.code or 500

    @app.get("/")
    def page() -> flask.Response:
        return app.send_static_file("index.html")

    app.register_blueprint(_project_requests(background), url_prefix="/project")
    app.register_blueprint(_picture_requests(background), url_prefix="/pictures/<id>")
    return app


def _project_requests(background: Background) -> flask.Blueprint:
    requests, project = flask.Blueprint("project", __name__), background.project

    @requests.get("")
    def state() -> _View:
        return project_view(background)

    @requests.post("/refresh")
    def refresh() -> _View:
        with project.store.editing:
            project.rescan()
        background.retry()
        return {}

    @requests.post("/<any(undo, redo):action>")
    def turn(action: str) -> _View:
        step = getattr(project, action)()
        background.wake()
        return {"label": step.label, "pictures": list(map(id_of, step.pictures))} if step else {}

    @requests.post("/set_color")
    def set_color() -> _View:
        _call(project.set_color)
        return {}

    @requests.post("/count_as_shipped")
    def count_as_shipped() -> _View:
        project.use_weights(None)
        background.wake()
        return {}

    @requests.post("/teach")
    def teach() -> _View:
        return {"teaching": background.run("Teaching", project.teach)}

    @requests.post("/<any(pictures, sample):source>")
    def add_picture(source: str) -> _View:
        if source == "sample":
            picture = project.add_file("coins.png", downloads.sample_picture())
        else:
            file = flask.request.files["picture"]
            picture = project.add_file(file.filename or "", file.stream)
        background.wake()
        return {"id": id_of(picture.name)}

    @requests.get("/<any('counts.csv', 'objects.csv', 'regions.csv', 'report.html', 'counts.zip'):file>")
    def export(file: str) -> flask.Response:
        forms = flask.request.args.getlist("form")
        content, problems = background.run("Exporting", lambda: downloads.exported(project, file, forms))
        response = _download(content, file)
        response.headers["X-Pictures-Missing"] = str(len(problems))
        return response

    @requests.get("/outlines/<key>")
    def outlines(key: str) -> flask.Response:
        path = project.store.outlines_file(key)
        return flask.send_from_directory(path.parent, f"{key}.json")

    return requests


def _picture_requests(background: Background) -> flask.Blueprint:
    requests = flask.Blueprint("picture", __name__)

    def find(id: str) -> Picture:
        try:
            name = os.fsdecode(bytes.fromhex(id))
        except ValueError:
            flask.abort(404, "There is no such picture.")
        return background.project[name]

    @requests.get("")
    def state(id: str) -> _View:
        view = picture_view(picture := find(id), background)
        if "objects" not in view:
            background.wake(picture.name)
        return view

    @requests.post("/<action>")
    def change(id: str, action: str) -> _View:
        picture = find(id)
        if action == "count_like":
            background.project.count_like(picture.name)
            background.wake()
        elif action == "fit":
            background.run("Fitting", picture.fit)
        elif action in _CORRECTIONS and not picture.results().is_counted:
            flask.abort(409, "This picture is still being counted.")
        elif action in (*_CORRECTIONS, *_CHANGES):
            _call(getattr(picture, action))
        else:
            flask.abort(404, "There is no such action.")
        return state(id)

    @requests.get("/<any(thumbnail, screen, full):which>")
    def pixels(id: str, which: Any) -> flask.Response:
        results = find(id).results()
        if which != "full":
            response = flask.send_file(results.preview(which), max_age=_FOREVER)
        else:
            suffix = ".png" if results.pixels[..., 0].size <= _MOST_LOSSLESS else ".jpg"
            content = io.BytesIO(encode_picture(results.pixels, suffix))
            response = flask.send_file(content, download_name=f"picture{suffix}", max_age=_FOREVER)
        if flask.request.args.get("key") != results.pixels_key:  # asked for before the channel changed
            response.headers["Cache-Control"] = "no-store"
        return response

    @requests.get("/fit/<any('edited.png', 'reconstruction.png', 'layers.ora', 'layers.psd', 'fit.zip'):file>")
    def fit_file(id: str, file: str) -> flask.Response:
        return _download(downloads.fit_file(find(id), file), file)

    @requests.get("/fit/prototypes/<int:index>")
    def prototype(id: str, index: int) -> flask.Response:
        return _download(downloads.prototype_picture(find(id), index), "prototype.png")

    return requests


def _call(method: Callable[..., Any]) -> None:
    """With the request's JSON as its keywords, once they have the types that the method declares."""
    given = msgspec.json.decode(flask.request.data or b"{}", type=dict[str, Any])
    try:
        inspect.signature(method).bind(**given)
    except TypeError as error:
        raise InputError(str(error)) from None
    types = typing.get_type_hints(method)
    method(**{name: msgspec.convert(value, types.get(name, Any)) for name, value in given.items()})


def _download(content: IO[bytes], name: str) -> flask.Response:
    return flask.send_file(content, as_attachment=True, download_name=name)
