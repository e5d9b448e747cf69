"""The training loop of both models: schedule, weight averaging, checkpoints, resuming and ranks."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import cv2
import msgspec
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

from synthgen.common.errors import InputError
from synthgen.common.folders import ResultKind, output_folder
from synthgen.common.settings import require_same
from synthgen.shards.dataset import Dataset
from synthgen.shards.workers import available_cores
from training.config import Schedule
from training.learning.muon import Muon
from training.networks import checkpoints
from training.networks.device import autocast, device
from training.networks.maskrcnn import MaskRcnn

Batch = dict[str, Any]
Losses = dict[str, Tensor]
_STATE = "training state"
_SAVE_SECONDS = 60  # the most work that a crash can lose, against the time that saving takes
_CURVE_POINTS = 200
_REPORT_STEPS = 25  # reading a loss makes the host wait for the GPU, so it is done only this often


@dataclass
class Task:
    kind: str  # names the files: KIND.safetensors, and KIND.state.safetensors while unfinished
    model: nn.Module
    schedule: Schedule
    batch: Callable[[range], Batch]  # from positions in the stream
    losses: Callable[[Any, Batch], Losses]
    identity: dict[str, Any]  # config and data; saved with the weights, and compared on resuming


def task(
    kind: str,
    model: nn.Module,
    config: Any,
    datasets: list[Dataset],
    batch: Callable[[range], Batch],
    losses: Callable[[Any, Batch], Losses],
    start: Path | None,
) -> Task:
    """A task that begins from the weights `start`, if given, and records its data and that origin."""
    data = {str(number): dataset.identity for number, dataset in enumerate(datasets, 1)}
    origin = None
    if start is not None:
        tensors, header = checkpoints.load(start, kind)
        checkpoints.restore(model, tensors, start)
        origin = {key: value for key, value in header.items() if key not in ("curve", "sha256")}
    return Task(kind, model, config.schedule, batch, losses, {"config": config, "data": data, "start": origin})


def rank_and_world() -> tuple[int, int]:
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized():
        if device().type == "cuda":
            torch.cuda.set_device(device())  # or NCCL puts every rank on the first GPU
        distributed.init_process_group("nccl" if device().type == "cuda" else "gloo")
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


def weights_names(kind: str) -> tuple[str, str]:
    """Of the finished weights, and of the state of an unfinished run."""
    return f"{kind}.safetensors", f"{kind}.state.safetensors"


def weights_files(folder: Path, kind: str) -> Iterator[str]:
    """Those of `weights_names` that are there, and were written by training."""
    for name in weights_names(kind):
        with suppress(InputError):
            if checkpoints.read_header(folder / name).get("kind") in (kind, _STATE):
                yield name


@contextmanager
def run_folder(path: Path, kind: str, job: Any, overwrite: bool) -> Iterator[Path]:
    """Hold a run's folder on the first rank, and yield to every rank the folder to train in.

    With `overwrite`, old weights of this kind stand until the new ones are finished. `job` tells this run from others.
    """
    rank, world = rank_and_world()
    with ExitStack() as held:
        work = [""]
        if rank == 0:
            weights = ResultKind(kind, partial(weights_files, kind=kind), unrecorded=weights_names(kind))
            folder = held.enter_context(output_folder(path, weights))
            folder.require_free(weights_names(kind))
            folder.begin(job, overwrite)
            work = [str(folder.work)]
        if world > 1:
            distributed.broadcast_object_list(work)
        yield Path(work[0])
        if rank == 0:
            folder.finish()
    if world > 1:
        distributed.destroy_process_group()


def positions(step: int, batch: int, rank: int, world: int) -> range:
    """One rank's share of a step's batch."""
    return range(step * batch + rank, (step + 1) * batch, world)


def rate_factor(step: int, schedule: Schedule) -> float:
    """Linear warm-up, a plateau, and a linear decay over the last `schedule.decay` of the steps."""
    remaining = (schedule.steps - step) / max(schedule.decay * schedule.steps, 1)
    return min((step + 1) / max(schedule.warmup, 1), remaining, 1.0)


def train(task: Task, folder: Path) -> dict[str, Any]:
    """Train, or go on from where an earlier call stopped. Returns the header of the finished weights."""
    final, state = (folder / name for name in weights_names(task.kind))
    if final.exists():
        header = _load_matching(final, task.kind, task)[1]
        state.unlink(missing_ok=True)  # left if the run was killed between its last two steps
        return header
    rank, world = rank_and_world()
    if task.schedule.batch % world:
        raise InputError(f"{task.kind}.schedule.batch: {task.schedule.batch} cannot be shared among {world} ranks")
    # Trying each convolution algorithm pays only if shapes repeat, and Mask R-CNN's change with every batch.
    torch.backends.cudnn.benchmark = not isinstance(task.model, MaskRcnn)
    trainer = _Trainer(task, world)
    if state.exists():
        trainer.resume(*_load_matching(state, _STATE, task))
    saved = last = time.monotonic()
    hidden = None if rank == 0 else True
    bar = tqdm(total=task.schedule.steps, initial=trainer.step, desc=task.kind, unit="step", disable=hidden)
    with bar, _stop_requests() as asked:
        for batch in _batches(task, trainer.step, rank, world):
            trainer.waiting += time.monotonic() - last
            trainer.advance(batch)
            bar.set_postfix(loss=f"{trainer.loss:.3f}", refresh=False)
            bar.update()
            trainer.seconds += time.monotonic() - last
            stopping = _must_stop(asked.is_set(), trainer.step, world)
            if rank == 0 and (stopping or time.monotonic() - saved > _SAVE_SECONDS):
                checkpoints.save(state, _STATE, trainer.tensors(), trainer.header())
                saved = time.monotonic()
            if stopping:
                if world > 1:
                    distributed.barrier()  # torchrun kills the first rank as soon as another has left
                raise KeyboardInterrupt
            last = time.monotonic()
    if rank == 0:
        halved = {name: tensor.half() for name, tensor in trainer.average.items()}
        checkpoints.save(final, task.kind, trainer.current | halved, trainer.header())
        state.unlink(missing_ok=True)
    return trainer.header()


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into an event, so that a step is never cut in half. A second one stops at once."""
    asked = threading.Event()

    def ask(number: int, frame: object) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) in (signal.default_int_handler, signal.SIG_DFL):
                previous[number] = signal.signal(number, ask)
    try:
        yield asked
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _must_stop(asked: bool, step: int, world: int) -> bool:
    """Ranks must stop after the same step, or the others would wait for the one that left."""
    if world == 1:
        return asked
    if device().type != "cpu" and step % _REPORT_STEPS:
        return False
    votes = torch.tensor([int(asked)], device=device())
    distributed.all_reduce(votes)
    return bool(votes)


def _load_matching(path: Path, kind: str, task: Task) -> tuple[dict[str, Tensor], dict[str, Any]]:
    tensors, header = checkpoints.load(path, kind)
    stored = {key: header.get(key) for key in task.identity}
    stored["config"] = checkpoints.stored_config(path, header, type(task.identity["config"]))
    require_same(path, stored, task.identity)
    return tensors, header


def _batches(task: Task, start: int, rank: int, world: int) -> Iterator[Batch]:
    # On a CPU the network needs every core, so a loader process would only take turns with it.
    cores = available_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    workers = 0 if device().type == "cpu" else max(cores - 1, 1)
    shares = (positions(step, task.schedule.batch, rank, world) for step in range(start, task.schedule.steps))
    loader = torch.utils.data.DataLoader(
        _Batches(task.batch),
        batch_size=None,
        sampler=shares,
        num_workers=workers,
        worker_init_fn=_start_worker,
        pin_memory=device().type == "cuda",
    )
    for batch in loader:
        yield _on_device(batch)


def _start_worker(number: int) -> None:
    cv2.setNumThreads(0)  # the other workers have the other cores
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends Ctrl-C to them too, and the step must end first


def _on_device(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _on_device(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_on_device(item) for item in value]
    return value.to(device(), non_blocking=device().type == "cuda") if isinstance(value, Tensor) else value


@dataclass
class _Batches(torch.utils.data.Dataset):
    make: Callable[[range], Batch]

    def __getitem__(self, share: range) -> Batch:
        return self.make(share)


class _Objective(nn.Module):
    """A task's losses as one forward pass, which is what DistributedDataParallel has to see."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.model, self.losses = task.model, task.losses

    def forward(self, batch: Batch) -> Losses:
        with autocast():
            return self.losses(self.model, batch)


class _Trainer:
    def __init__(self, task: Task, world: int) -> None:
        self.task, self.model = task, task.model.to(device()).train()
        self.objective: nn.Module = _Objective(task)
        if world > 1:
            self.objective = DistributedDataParallel(self.objective, find_unused_parameters=True)
        self.step, self.seconds, self.waiting = 0, 0.0, 0.0
        self.curve: list[dict[str, float]] = []
        self.loss = 0.0  # the latest total that was read from the device
        self.unread: list[Losses] = []  # of each step since then, still on the device
        self.recent: list[dict[str, float]] = []  # of each step since the curve's last point
        self.weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        self.current = self.model.state_dict()  # shares its memory with the model
        self.average = {name: tensor.clone() for name, tensor in self.current.items() if tensor.is_floating_point()}
        schedule = task.schedule
        hidden = [
            weight
            for weight in self.weights
            if schedule.optimizer == "muon" and weight.ndim > 1 and min(weight.flatten(1).shape) >= 32
        ]
        rest = [weight for weight in self.weights if not any(weight is other for other in hidden)]
        self.optimizers: list[torch.optim.Optimizer] = [
            torch.optim.SGD(rest, schedule.rate, momentum=0.9, weight_decay=1e-4)
            if schedule.optimizer == "sgd"
            else torch.optim.Adam(rest, schedule.rate, fused=True)
        ]
        if hidden:
            self.optimizers.append(Muon(hidden, schedule.rate, weight_decay=0.03))

    def advance(self, batch: Batch) -> None:
        schedule = self.task.schedule
        torch.manual_seed(self.step)  # so that a resumed run draws the same noise
        losses = self.objective(batch)
        torch.stack(list(losses.values())).sum().backward()
        norm = nn.utils.clip_grad_norm_(self.weights, 2.0)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = schedule.rate * rate_factor(self.step, schedule)
            optimizer.step()
            optimizer.zero_grad()
        self.step += 1
        self._update_average()
        self.unread.append({"norm": norm} | {name: loss.detach() for name, loss in losses.items()})
        if device().type == "cpu" or self.step % _REPORT_STEPS == 0:
            self._read_losses()
        if self.step % max(schedule.steps // _CURVE_POINTS, 1) == 0:
            self._extend_curve()

    def _update_average(self) -> None:
        """An exponential average over the last twentieth of the steps so far, and at most about 200 of them."""
        share = max(min(20 / self.step, 1), 0.005)
        torch._foreach_lerp_(list(self.average.values()), [self.current[name] for name in self.average], share)

    def _read_losses(self) -> None:
        """Fetch the unread steps' losses in one transfer, and stop if a gradient was not finite."""
        if not self.unread:
            return
        names = list(self.unread[0])
        table = torch.stack([losses[name] for losses in self.unread for name in names]).view(-1, len(names))
        for step, row in enumerate(table.tolist(), self.step - len(self.unread)):
            losses = dict(zip(names, row, strict=True))
            if not math.isfinite(losses.pop("norm")):
                raise InputError(f"{self.task.kind}.schedule.rate: training diverged at step {step}; lower it")
            self.recent.append(losses)
            self.loss = sum(losses.values())
        self.unread.clear()

    def _extend_curve(self) -> None:
        self._read_losses()
        means = {name: round(fmean(losses[name] for losses in self.recent), 5) for name in self.recent[0]}
        self.curve.append({"step": self.step, **means})
        self.recent.clear()

    def header(self) -> dict[str, Any]:
        self._read_losses()  # so that diverged weights are never saved
        progress = {"step": self.step, "seconds": self.seconds, "waiting": self.waiting, "curve": self.curve}
        return msgspec.to_builtins(self.task.identity | progress)

    def tensors(self) -> dict[str, Tensor]:
        tensors = {f"model/{name}": tensor for name, tensor in self.model.state_dict().items()}
        tensors |= {f"average/{name}": tensor for name, tensor in self.average.items()}
        for number, optimizer in enumerate(self.optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer{number}/{index}/{name}": tensor for name, tensor in state.items()}
        return tensors

    def resume(self, tensors: dict[str, Tensor], header: dict[str, Any]) -> None:
        self.step, self.curve = header["step"], header["curve"]
        self.seconds, self.waiting = header["seconds"], header["waiting"]
        # A state of version 0.1.0 lacks the detector's later layers, which then stay as they start out.
        for prefix, own in (("model", self.model.state_dict()), ("average", self.average)):
            for name, tensor in own.items():
                tensor.copy_(tensors.get(f"{prefix}/{name}", tensor))
        for number, optimizer in enumerate(self.optimizers):
            weights = optimizer.param_groups[0]["params"]
            for key, tensor in tensors.items():
                if key.startswith(f"optimizer{number}/"):
                    _, index, name = key.split("/")
                    weight = weights[int(index)]
                    # The fused optimiser needs its moments in the weight's own memory layout.
                    restored = torch.empty_like(weight).copy_(tensor) if tensor.ndim else tensor.to(device()).clone()
                    optimizer.state[weight][name] = restored
