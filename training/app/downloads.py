"""The files that the page offers, made in a temporary folder."""

import io
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from synthgen.common.drawing import encode_picture
from synthgen.common.errors import InputError
from training.project.picture import Picture
from training.project.project import Project


def exported(project: Project, file: str, forms: Sequence[str]) -> tuple[IO[bytes], list[str]]:
    """One file of the export or, for counts.zip, all of them; and a line for each picture that is not in it."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "counts")
        problems = project.export(out, forms)
        return _detached(_zipped(out) if file == "counts.zip" else out / file), problems


def fit_file(picture: Picture, file: str) -> IO[bytes]:
    """edited.png, reconstruction.png, layers.ora, layers.psd or fit.zip."""
    scene = picture.scene
    if file.endswith(".png"):
        pixels = scene.edited_photo() if file == "edited.png" else scene.render()
        return io.BytesIO(encode_picture(pixels, ".png", scene.profile))
    with tempfile.TemporaryDirectory() as folder:
        if file == "fit.zip":
            scene.save(Path(folder, "fit"))
            return _detached(_zipped(Path(folder, "fit")))
        scene.save_layers(Path(folder, file))
        return _detached(Path(folder, file))


def prototype_picture(picture: Picture, index: int) -> IO[bytes]:
    from training.scene.storage import prototype_strip

    scene = picture.scene
    if index >= len(scene.names):
        raise InputError(f"{picture.name}: its fit has no prototype {index}")
    return io.BytesIO(encode_picture(prototype_strip(scene, index), ".png"))


def sample_picture() -> IO[bytes]:
    from skimage import data

    return io.BytesIO(encode_picture(data.coins(), ".png"))


def _zipped(folder: Path) -> Path:
    """Without the hidden bookkeeping, which names paths on this computer."""
    for hidden in folder.glob(".*"):
        shutil.rmtree(hidden) if hidden.is_dir() else hidden.unlink()
    return Path(shutil.make_archive(str(folder), "zip", folder))


def _detached(path: Path) -> IO[bytes]:
    """A copy that outlives its folder, and is gone once it is closed."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    with path.open("rb") as file:
        shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy
