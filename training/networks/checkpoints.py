"""Weights as safetensors, with their kind, format version and config in the header."""

from pathlib import Path
from typing import Any

import msgspec
import safetensors
import safetensors.torch
from torch import Tensor, nn

from synthgen.common.errors import InputError
from synthgen.common.files import write_atomic

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parents[1] / "weights"


def save(path: Path, kind: str, tensors: dict[str, Tensor], header: dict[str, Any]) -> None:
    metadata = msgspec.json.encode({"format_version": FORMAT_VERSION, "kind": kind, **header}).decode()
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_atomic(path, safetensors.torch.save(plain, {"synthgen": metadata}))


def load(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    header = read_header(path)
    if header.get("kind") != kind:
        raise InputError(f"{path}: holds {header.get('kind') or 'foreign'} weights, not a {kind}'s")
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path}: has format version {header['format_version']}; upgrade synthgen-vision to read it")
    return safetensors.torch.load(path.read_bytes()), header


def read_header(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with safetensors.safe_open(path, "pt") as file:
            return msgspec.json.decode((file.metadata() or {}).get("synthgen", "{}"))
    except (safetensors.SafetensorError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: not a safetensors file ({error})") from None


def locate(weights: str | Path | None, kind: str) -> Path:
    """The file that `weights` means: itself, the one of this kind in a run folder, or the shipped one."""
    path = SHIPPED if weights is None else Path(weights)
    return path / f"{kind}.safetensors" if path.is_dir() else path


def restore(model: nn.Module, tensors: dict[str, Tensor], path: Path) -> None:
    try:
        model.load_state_dict(tensors)
    except RuntimeError:
        raise InputError(f"{path}: its tensors do not fit the model that the settings describe") from None
