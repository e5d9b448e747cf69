"""bin/setup, on a stand-in project that builds itself and needs no index."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

PYPROJECT = """\
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]

[project]
name = "stand-in"
"""
BACKEND = """\
import os, zipfile

def build_editable(folder, *arguments, **options):
    with open("builds.log", "a") as log:
        log.write("built\\n")
    name, info = "stand_in-1-py3-none-any.whl", "stand_in-1.dist-info"
    with zipfile.ZipFile(os.path.join(folder, name), "w") as wheel:
        wheel.writestr("stand_in.pth", os.getcwd())
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\\nName: stand-in\\nVersion: 1\\nProvides-Extra: dev")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any")
        wheel.writestr(f"{info}/entry_points.txt", "[console_scripts]\\nwhere = stand_in:where")
        wheel.writestr(f"{info}/RECORD", "")
    return name
"""


def stand_in(folder):
    (folder / "bin").mkdir(parents=True)
    shutil.copy(Path(__file__).parents[1] / "bin" / "setup", folder / "bin")
    (folder / "pyproject.toml").write_text(PYPROJECT)
    (folder / "backend.py").write_text(BACKEND)
    (folder / "stand_in.py").write_text("def where(): print(__file__)")
    return folder


def run_setup(folder, python=sys.executable):
    environment = os.environ | {"PYTHON": python, "PIP_NO_INDEX": "1"}
    return subprocess.run(["sh", folder / "bin" / "setup", "dev"], env=environment, capture_output=True, text=True)


def builds_after_setup(folder):
    """How often the project has been built. Its command must run, and from this folder."""
    outcome = run_setup(folder)
    assert outcome.returncode == 0, outcome.stderr
    where = subprocess.check_output([folder / ".venv" / "bin" / "where"], text=True)
    assert Path(where.strip()) == folder / "stand_in.py"
    return len((folder / "builds.log").read_text().split())


def test_setup_mends_a_venv_that_is_half_made_copied_or_short_of_a_package(tmp_path):
    first = stand_in(tmp_path / "first")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", first / ".venv"], check=True)
    assert builds_after_setup(first) == 1

    copy = shutil.copytree(first, tmp_path / "a copy", symlinks=True)
    assert builds_after_setup(copy) == 2

    (copy / ".venv" / "mine.txt").touch()
    assert builds_after_setup(copy) == 2
    for path in copy.glob(".venv/lib/*/site-packages/stand_in*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert builds_after_setup(copy) == 3 and (copy / ".venv" / "mine.txt").exists()


def test_setup_removes_nothing_without_a_python_to_rebuild_with(tmp_path):
    (stand_in(tmp_path) / ".venv").mkdir()
    outcome = run_setup(tmp_path, python="false")
    assert outcome.returncode == 1 and "set PYTHON" in outcome.stderr and (tmp_path / ".venv").is_dir()
