import io
import sys

import click
import pytest

from synthgen.common import console


def test_a_name_that_the_output_cannot_encode_is_escaped(monkeypatch):
    written = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written, "cp1252"))
    monkeypatch.setattr(sys, "argv", ["repeats"])
    with pytest.raises(SystemExit) as stop:
        console.run(click.Command("count", callback=lambda: click.echo("münze, 硬币")))
    assert stop.value.code == 0 and written.getvalue().decode("cp1252").strip() == r"münze, \u786c\u5e01"
