"""Muon (Jordan et al., 2024) for convolutions. torch.optim.Muon takes only matrices, and only in bfloat16."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from training.networks.device import fast_dtype

_MOMENTUM = 0.93  # a little under the paper's 0.95, as our runs are short
_ADAM_RMS = 0.2  # the root mean square of a typical Adam update, so that both take one learning rate
_QUINTIC = 3.4445, -4.775, 2.0315  # the paper's coefficients: fast to rise from 0, and within 30% of 1 after 5 steps


class Muon(torch.optim.Optimizer):
    """Momentum whose update is made orthogonal, then scaled to the size of an Adam update."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            # Weights of one shape share each matrix product: on a GPU, launching the kernels is most of the cost.
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    by_shape[weight.shape].append(weight)
            for weights in by_shape.values():
                self._update(weights, group["lr"], group["weight_decay"])

    def _update(self, weights: list[Any], rate: float, weight_decay: float) -> None:
        for weight in weights:
            if "momentum" not in self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        gradients = [weight.grad for weight in weights]
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        nesterov = torch._foreach_lerp(gradients, momenta, _MOMENTUM)
        updates = _orthogonal(torch.stack(nesterov).flatten(2))
        scale = _ADAM_RMS * max(updates.shape[1:]) ** 0.5
        updates = updates.to(weights[0].dtype).reshape(-1, *weights[0].shape)
        torch._foreach_mul_(weights, 1 - rate * weight_decay)
        torch._foreach_add_(weights, updates.unbind(), alpha=-rate * scale)


def _orthogonal(matrices: Tensor) -> Tensor:
    """Newton-Schulz steps that push every singular value of (n, rows, columns) matrices towards 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonal(matrices.mT).mT
    linear, cubic, quintic = _QUINTIC
    matrices = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(fast_dtype())
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices
