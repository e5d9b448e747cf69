"""Gradient descent on elements' poses, colours and appearances. Both methods of fitting end with it."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from training.scene.elements import Elements


class Refinement:
    """Learnable changes to the N elements `start`, all zero at first.

    `shift` is in units of `shift_unit` pixels, one number or (N, 2), and `slide` in `slide_unit`s of appearance.
    No entry of `warp` acts beyond `most_warp`, and no appearance beyond 0-1. With `rebound`, a change that passes its
    limit is put back on it, from where it can return; without, it has no gradient there, and stays.
    """

    def __init__(
        self,
        start: Elements,
        most_warp: float,
        *,
        rebound: bool,
        shift_unit: Tensor | float = 1,
        slide_unit: float = 1,
    ) -> None:
        self.shift = torch.zeros_like(start.center, requires_grad=True)  # (N, 2)
        self.warp = torch.zeros_like(start.inverse, requires_grad=True)  # (N, 2, 2) in the prototype's own frame
        self.tint = torch.zeros_like(start.color, requires_grad=True)  # (N, 3, 4)
        self.slide = torch.zeros_like(start.appearance, requires_grad=True)  # (N,)
        self._start, self._most_warp, self._rebound = start, most_warp, rebound
        self._shift_unit, self._slide_unit = shift_unit, slide_unit

    def elements(self) -> Elements:
        """The elements as they are now."""
        start, warp = self._start, self.warp
        appearance = start.appearance + self._slide_unit * self.slide
        if not self._rebound:
            warp, appearance = warp.clamp(-self._most_warp, self._most_warp), appearance.clamp(0, 1)
        return replace(
            start,
            center=start.center + self.shift * self._shift_unit,
            inverse=start.inverse + warp @ start.inverse,
            color=start.color + self.tint,
            appearance=appearance,
        )

    def descend(
        self,
        loss: Callable[[int, Elements], Tensor],
        optimizer: torch.optim.Optimizer,
        steps: int,
        rate_factor: Callable[[int], float],
        after_step: Callable[[], object],
    ) -> Elements:
        """Lower `loss(step, elements)`. The optimiser holds these changes, and whatever else the caller learns."""
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, rate_factor)
        for step in range(steps):
            optimizer.zero_grad()
            loss(step, self.elements()).backward()
            optimizer.step()
            schedule.step()
            with torch.no_grad():
                if self._rebound:
                    self._put_back_on_limits()
                after_step()
        return self.elements().detached()

    def _put_back_on_limits(self) -> None:
        allowed = self.elements().appearance.clamp(0, 1)
        self.slide.copy_((allowed - self._start.appearance) / self._slide_unit)
        self.warp.clamp_(-self._most_warp, self._most_warp)
