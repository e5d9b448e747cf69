"""`repeats app`."""

from pathlib import Path
from typing import Any

import click
import platformdirs

from synthgen.common.errors import require_extra
from training import require_torch
from training.commands import options

_THREADS = 12  # more than a browser's connections, so that a long export holds up no other request


@click.command()
@click.argument("folder", type=options.PATH, required=False)
@click.option("--port", type=click.IntRange(0, 65535), default=7860, help="0 picks a free one.")
@click.option("--browser/--no-browser", default=True, help="Open the page.")
@options.weights
def app(folder: Path | None, port: int, browser: bool, weights: Path | None) -> None:
    """Count, correct and export the pictures of FOLDER on a page that only this computer can reach.

    Every change is saved in FOLDER/.repeats. With no FOLDER, dropped pictures are kept among your application data.
    """
    require_extra("app", "flask", "waitress")
    require_torch()
    from waitress.server import create_server

    from training.app.server import create_app
    from training.project.background import Background
    from training.project.project import Project

    if folder is None:
        folder = platformdirs.user_data_path("synthgen") / "pictures"
        folder.mkdir(parents=True, exist_ok=True)
    with Project(folder, weights) as project:
        background = Background(project)
        try:
            server: Any = create_server(create_app(background), host="127.0.0.1", port=port, threads=_THREADS)
        except OSError as error:
            raise click.BadParameter(f"{port}: {error.strerror}", param_hint="--port") from None
        address = f"http://127.0.0.1:{server.effective_port}"
        click.echo(f"{address}  (Ctrl-C stops it)")
        click.echo(f"pictures and changes are kept in {click.format_filename(project.folder)}", err=True)
        if browser:
            click.launch(address)
        background.start()
        server.run()
