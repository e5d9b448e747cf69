"""A detector's head after teaching. The features under it stay as they were, so one pass serves every head."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from training.networks.detector import Detector, Features
from training.networks.device import device
from training.networks.matcher import Template

_HEAD = "hint", "pooled_hint", "context", "wide_context", "head_mid", "late_mid", "mid_to_fine", "head_fine", "out"
# Gains on the unit vectors that an adapter reads, so that it learns about as fast as the head, whatever their width.
_TOKEN_GAIN, _TEXTURE_GAIN, _COLOR_GAIN = 3.0, 5.0, 30.0
_FINE_CHANNELS = 128 + 12  # of texture and colour


class TunedTemplate(NamedTuple):
    """A kind's template, with the head that was tuned to it."""

    template: Template
    detector: Detector  # only its head is used
    adapter: Tensor  # (mid channels, cue channels, 1, 1): lets the head see the cues, and not only their likeness

    def maps(self, features: Features) -> Tensor:
        """As `Detector.head`, for any number of pictures."""
        early, late, texture, color = features.cues[:4]
        tokens = _TOKEN_GAIN * torch.cat([early, late], 1)
        fine = torch.cat([_TEXTURE_GAIN * texture, _COLOR_GAIN * (color - color.mean((2, 3), keepdim=True))], 1)
        from_tokens, from_fine = self.adapter.split([tokens.shape[1], _FINE_CHANNELS], 1)
        seen = F.interpolate(F.conv2d(tokens, from_tokens), scale_factor=2) + F.conv2d(fine, from_fine)
        template = self.template.take(torch.zeros(len(tokens), dtype=torch.int64))
        return self.detector.head(features._replace(mid=features.mid + seen), template)


def blank_adapter(model: Detector) -> Tensor:
    """One that adds nothing."""
    return torch.zeros(model.keys.in_channels, 2 * model.vit.width + _FINE_CHANNELS, 1, 1, device=device())


def head_of(model: Detector) -> dict[str, Tensor]:
    """The parameters that teaching changes, by name."""
    return {name: tensor for name, tensor in model.named_parameters() if name.partition(".")[0] in _HEAD}


def with_head(model: Detector, head: Mapping[str, Tensor]) -> Detector:
    """A copy of `model`, with these parameters in place of its own."""
    copy = Detector(model.config)
    copy.load_state_dict({**model.state_dict(), **head})
    return copy.to(device()).eval().requires_grad_(False)
