"""`repeats app`."""

from pathlib import Path
from typing import Any

import click

from synthgen.common.errors import require_extra
from training import require_torch
from training.commands import options


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=7860, help="0 picks a free one.")
@click.option("--browser/--no-browser", default=True, help="Open the page.")
@options.weights
def app(port: int, browser: bool, weights: Path | None) -> None:
    """Count, correct and edit on a page that only this computer can reach."""
    require_extra("app", "flask", "waitress")
    require_torch()
    from waitress.server import create_server

    from training.app.server import create_app

    page = create_app(weights)
    try:
        server: Any = create_server(page, host="127.0.0.1", port=port)
    except OSError as error:
        raise click.BadParameter(f"{port}: {error.strerror}", param_hint="--port") from None
    address = f"http://127.0.0.1:{server.effective_port}"
    click.echo(f"{address}  (Ctrl-C stops it)")
    if browser:
        click.launch(address)
    server.run()
