"""Keeping other sites out, and outside content too."""

import flask

_MOST_BYTES = 1 << 30
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guard(app: flask.Flask) -> None:
    # Other names would let a web page that points its own name at this computer read the pictures.
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=_MOST_BYTES)

    @app.before_request
    def refuse_other_sites() -> None:
        request = flask.request
        # A picture or link on another site sends no Origin. Only a link to the page itself may come from there.
        is_foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and request.path != "/"
        if is_foreign or request.origin not in (None, request.host_url.rstrip("/")):
            flask.abort(403, "Requests from other sites are refused.")

    @app.after_request
    def forbid_outside_content(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response
