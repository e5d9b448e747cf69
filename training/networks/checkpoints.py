"""Weights as safetensors, with their kind, format version, checksum and config in the header."""

import hashlib
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from synthgen.common.errors import InputError
from synthgen.common.files import write_atomic
from synthgen.common.swaps import settle

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parents[1] / "weights"
TAUGHT = "taught."  # begins the names of the tensors that teaching stores beside a detector's own
# Version 0.1.0 stored no checksums. These are those of the weights that it shipped, by kind and training seconds.
_RELEASED_CHECKSUMS = {
    ("detector", 2949.4824319159907): "a58453f769fde72d5bee6f8853fdc2053563f36c0e3c20beaf363420e9717d23",
    ("decoder", 855.8639459859996): "5b1d152886ddde7d33ca7581920d2a680513aefb3b6901ead79744f307005608",
}
_Config = TypeVar("_Config")


class _Essentials(msgspec.Struct):
    format_version: int
    seconds: float = 0
    sha256: str | None = None


def save(path: Path, kind: str, tensors: dict[str, Tensor], header: dict[str, Any]) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    metadata = {"format_version": FORMAT_VERSION, "kind": kind, **header, "sha256": _checksum(plain)}
    write_atomic(path, safetensors.torch.save(plain, {"synthgen": msgspec.json.encode(metadata).decode()}))


def load(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors by name, and the header."""
    header = read_header(path)
    if header.get("kind") != kind:
        raise InputError(f"{path}: holds {header.get('kind') or 'foreign'} weights, not a {kind}'s")
    try:
        essentials = msgspec.convert(header, _Essentials)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: has a damaged header: {error}") from None
    if essentials.format_version > FORMAT_VERSION:
        raise InputError(f"{path}: has format version {essentials.format_version}; upgrade synthgen-vision to read it")
    tensors = safetensors.torch.load(path.read_bytes())
    expected = essentials.sha256 or _RELEASED_CHECKSUMS.get((kind, essentials.seconds))
    if expected and _checksum(tensors) != expected:
        raise InputError(f"{path}: is damaged: its tensors do not match their checksum; copy or train it again")
    return tensors, header


def _checksum(tensors: dict[str, Tensor]) -> str:
    """SHA-256 of the tensors' bytes, in the order of their names."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def stored_config(path: Path, header: dict[str, Any], schema: type[_Config]) -> _Config:
    """The config in the header of `path`. Keys that did not exist when it was written take their defaults."""
    try:
        return msgspec.convert(header.get("config"), schema)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{path}: has settings that this version cannot use ({error}); if a newer one wrote it, "
            "upgrade synthgen-vision"
        ) from None


def read_header(path: Path) -> dict[str, Any]:
    """Empty for a safetensors file that is not ours."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with safetensors.safe_open(path, "pt") as file:
            return msgspec.json.decode((file.metadata() or {}).get("synthgen", "{}"), type=dict[str, Any])
    except (safetensors.SafetensorError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: not a safetensors file ({error})") from None


def locate(weights: str | Path | None, kind: str) -> Path:
    """The file that `weights` means: itself, the one of this kind in a run folder, or the shipped one."""
    path = SHIPPED if weights is None else Path(weights)
    if not path.is_dir():
        return path
    settle(path)
    return path / f"{kind}.safetensors"


def restore(model: nn.Module, tensors: dict[str, Tensor], path: Path) -> None:
    try:
        model.load_state_dict({name: tensor for name, tensor in tensors.items() if not name.startswith(TAUGHT)})
    except RuntimeError:
        raise InputError(f"{path}: its tensors do not fit the model that the settings describe") from None
