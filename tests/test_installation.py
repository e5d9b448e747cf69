import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


def test_the_wheel_works_outside_the_checkout(table, tmp_path):
    python("-m", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}", cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        packed = set(wheel.namelist())
    files = (path for package in ("synthgen", "training") for path in (ROOT / package).rglob("*.*"))
    assert {path.relative_to(ROOT).as_posix() for path in files if "__pycache__" not in path.parts} <= packed
    Image.fromarray(table.image).save(tmp_path / "a.png")
    program = "import training.run as run; print(run.__file__); run.main()"
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}, "check": True}
    where, result = python("-c", program, "count", "a.png", "--json", **outside).stdout.splitlines()
    assert where.startswith(str(tmp_path)) and json.loads(result)["total"] == 20


WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; import {0}; {0}.main()"


def test_generating_needs_no_torch_and_counting_says_how_to_get_it(tmp_path):
    python("-c", WITHOUT_TORCH.format("synthgen.cli"), "coco-repeat", "--n", "1", cwd=tmp_path, check=True)
    failed = python("-c", WITHOUT_TORCH.format("training.run"), "count", "a.png")
    assert failed.returncode == 1 and failed.stderr.count("\n") == 1 and '".[train]"' in failed.stderr


@pytest.mark.parametrize("module", ["synthgen.cli", "training.run"])
def test_help_imports_nothing_heavy(module):
    program = f"import sys; sys.modules['numpy'] = None; import {module}; {module}.main()"
    assert "Commands:" in python("-c", program, "--help", check=True).stdout
