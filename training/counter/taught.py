"""The kinds that weights were taught, and how their file holds them.

The network that teaching started from is stored unchanged. Beside it are the tensors `taught.kind.N.*` of each kind and
`taught.head.N.*` of each tuned head, and the header has an entry `taught`.
"""

from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import torch
from torch import Tensor

from synthgen.common.errors import InputError
from training.counter.calibration import logit
from training.detecting.detections import Detections
from training.detecting.finder import unit_rows
from training.networks import checkpoints
from training.networks.detector import Detector
from training.networks.device import device
from training.networks.loading import load_detector
from training.networks.matcher import CUES, Template
from training.networks.tuned import TunedTemplate, head_of, with_head

_EVEN_PEAK, _PEAK_SLOPE = 0.42, 2.5  # a tuned head's peak of this height is as likely right as wrong
# How fast a precedent's say falls with the cosine of embeddings, which tell colour and shape, and with that of looks.
_EMBEDDING_SHARPNESS, _LOOK_SHARPNESS = 6.0, 3.0


def peak_log_odds(peaks: np.ndarray) -> np.ndarray:
    """That a tuned head's proposals are of its kind."""
    return _PEAK_SLOPE * (logit(peaks) - logit(np.array(_EVEN_PEAK)))


@dataclass(frozen=True)
class Precedents:
    """P right and wrong proposals in the labelled pictures. They part look-alikes that the head does not."""

    keys: np.ndarray  # (P, D)
    weights: np.ndarray  # (P,)

    def correction(self, found: Detections) -> np.ndarray:
        """(N,) to add to the log-odds. It is 0 for an object that resembles no precedent."""
        return self.likeness(self.keys_of(found), self.keys) @ self.weights

    @staticmethod
    def keys_of(found: Detections) -> np.ndarray:
        parts = _EMBEDDING_SHARPNESS**0.5 * found.embeddings, _LOOK_SHARPNESS**0.5 * unit_rows(found.looks)
        return np.hstack(parts).astype(np.float32)

    @staticmethod
    def likeness(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.exp(keys @ others.T - _EMBEDDING_SHARPNESS - _LOOK_SHARPNESS)


@dataclass(frozen=True)
class TaughtKind:
    name: str
    template: Template | TunedTemplate
    exemplars: Detections
    # These three are at the usual magnification of the labelled pictures.
    size: float  # the usual side of its boxes, in pixels
    largest: float
    zoom: float
    precedents: Precedents | None = None


@dataclass(frozen=True)
class Taught:
    kinds: list[TaughtKind]
    stretch: float = 1
    channel: int | None = None
    z: int | Literal["max"] | None = None


class _StoredKind(msgspec.Struct):
    name: str
    size: float
    largest: float
    zoom: float
    head: int | None


class _Stored(msgspec.Struct):
    kinds: list[_StoredKind]
    stretch: float
    channel: int | None
    z: int | Literal["max"] | None


def save_taught(path: Path, model: Detector, header: dict[str, Any], taught: Taught) -> None:
    """`model` and `header` are those of the weights that teaching started from."""
    tensors: dict[str, Tensor] = {}
    heads: list[Detector] = []
    kinds = []
    for number, kind in enumerate(taught.kinds):
        template, head = kind.template, None
        own = {field.name: torch.tensor(getattr(kind.exemplars, field.name)) for field in fields(Detections)}
        if isinstance(template, TunedTemplate):
            heads += [template.detector] * (template.detector not in heads)
            head, own["adapter"] = heads.index(template.detector), template.adapter
            template = template.template
        if kind.precedents:
            own["keys"], own["weights"] = torch.tensor(kind.precedents.keys), torch.tensor(kind.precedents.weights)
        own["sides"] = template.sides
        for cue in range(CUES):
            own[f"probes.{cue}"], own[f"pooled.{cue}"] = template.probes[cue].float(), template.looks[cue].float()
        tensors |= {f"kind.{number}.{name}": tensor for name, tensor in own.items()}
        kinds.append(_StoredKind(kind.name, kind.size, kind.largest, kind.zoom, head))
    for number, detector in enumerate(heads):
        tensors |= {f"head.{number}.{name}": tensor for name, tensor in head_of(detector).items()}
    tensors = {checkpoints.TAUGHT + name: tensor for name, tensor in tensors.items()}
    stored = _Stored(kinds, taught.stretch, taught.channel, taught.z)
    checkpoints.save(path, "detector", model.state_dict() | tensors, header | {"taught": stored})


def load_taught(weights: str | Path | None) -> Taught | None:
    """None for weights that were not taught."""
    path = checkpoints.locate(weights, "detector")
    return _load(path, path.stat().st_mtime_ns) if "taught" in checkpoints.read_header(path) else None


@lru_cache(2)
def _load(path: Path, modified: int) -> Taught:
    model, (tensors, header) = load_detector(path), checkpoints.load(path, "detector")
    assert isinstance(model, Detector)
    try:
        stored = msgspec.convert(header["taught"], _Stored)
        numbers = {kind.head for kind in stored.kinds} - {None}
        heads = {number: with_head(model, _part(tensors, f"head.{number}.")) for number in numbers}
        kinds = [
            _kind(kind, _part(tensors, f"kind.{number}."), heads.get(kind.head))
            for number, kind in enumerate(stored.kinds)
        ]
    except (msgspec.ValidationError, KeyError) as error:
        raise InputError(f"{path}: its taught kinds are damaged ({error}); teach it again") from None
    return Taught(kinds, stored.stretch, stored.channel, stored.z)


def _part(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    prefix = checkpoints.TAUGHT + prefix
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _kind(stored: _StoredKind, tensors: dict[str, Tensor], head: Detector | None) -> TaughtKind:
    exemplars = Detections(*(np.asarray(tensors[field.name]) for field in fields(Detections)))
    probes, looks = ([tensors[f"{part}.{cue}"].to(device()) for cue in range(CUES)] for part in ("probes", "pooled"))
    plain = Template(probes, looks, tensors["sides"].to(device()))
    template = plain if head is None else TunedTemplate(plain, head, tensors["adapter"].to(device()))
    precedents = Precedents(tensors["keys"].numpy(), tensors["weights"].numpy()) if "keys" in tensors else None
    return TaughtKind(stored.name, template, exemplars, stored.size, stored.largest, stored.zoom, precedents)
