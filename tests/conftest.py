import os
import shutil
import sys
from collections import namedtuple

import hypothesis
import pytest
from pictures import two_kinds
from PIL import Image

from synthgen import Generator, load_recipe, write_dataset
from synthgen.common import console

hypothesis.settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
hypothesis.settings.load_profile("quick")

Outcome = namedtuple("Outcome", "status out err")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["SYNTHGEN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs `synthgen ...` or `repeats ...` in this process, in an empty folder. An escaped exception fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(program, *arguments, status=0):
        from synthgen.cli import cli as synthgen
        from training.run import cli as repeats

        monkeypatch.setattr(sys, "argv", [program, *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            console.run({"synthgen": synthgen, "repeats": repeats}[program])
        outcome = Outcome(stop.value.code, *capsys.readouterr())
        assert status is None or outcome.status == status, outcome
        return outcome

    return run


@pytest.fixture
def refused(cli):
    """Runs a command that must fail with one line, and returns the line."""

    def run(*command):
        outcome = cli(*command, status=None)
        errors = [line for line in outcome.err.splitlines() if line.startswith("error: ")]
        assert outcome.status != 0 and len(errors) == 1, outcome
        return errors[0]

    return run


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    """24 small InShape samples in three shards. Tests must not change it."""
    folder = tmp_path_factory.mktemp("shards")
    write_dataset(Generator(load_recipe(overrides=["size=160"])), folder, 24, shard_size=8, workers=1)
    return folder


@pytest.fixture(scope="session")
def table():
    return two_kinds()


@pytest.fixture(scope="session")
def counted_folder(table, tmp_path_factory):
    """A project of `table` as a.png and mirrored as b.png, both counted. Tests must not change it."""
    from training import Project

    folder = tmp_path_factory.mktemp("counted")
    Image.fromarray(table.image).save(folder / "a.png")
    Image.fromarray(table.image[:, ::-1]).save(folder / "b.png")
    with Project(folder) as project:
        for name in project.names:
            project.row(name)
    return folder


@pytest.fixture
def project(counted_folder, tmp_path):
    """An open copy of `counted_folder`."""
    from training import Project

    with Project(shutil.copytree(counted_folder, tmp_path / "project")) as opened:
        yield opened
