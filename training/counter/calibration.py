"""The few numbers that are fitted on real pictures. `repeats calibrate` fits them, and the weights' file holds them."""

from pathlib import Path

import msgspec
import numpy as np

from training.networks import checkpoints

Cues = dict[str, np.ndarray]  # each is (N,), or one number for all N
Coefficients = dict[str, float]  # of a logistic model, by cue


class Calibration(msgspec.Struct, frozen=True):
    first_round: Coefficients  # of the verifier
    second_round: Coefficients
    sizes: Coefficients  # that a size which the survey saw is that of the objects to count
    kinds: Coefficients  # that a discovered kind is worth counting
    crowding: Coefficients  # that a counted object hides another
    crowding_gain: float  # objects that are added for each one that is expected, which makes up for the unexpected
    doubt: float  # a count is doubtful above this share of undecided objects

    @property
    def size(self) -> int:
        """How many numbers it holds."""
        return sum(len(value) if isinstance(value, dict) else 1 for value in msgspec.structs.astuple(self))


def load_calibration(weights: str | Path | None = None) -> Calibration:
    """That of `weights` or, if they were never calibrated, that of the shipped ones."""
    path = checkpoints.locate(weights, "detector")
    if stored := checkpoints.read_header(path).get("calibration"):
        return msgspec.convert(stored, Calibration)
    return msgspec.convert(checkpoints.read_header(checkpoints.locate(None, "detector"))["calibration"], Calibration)


def log_odds(cues: Cues, coefficients: Coefficients) -> np.ndarray:
    return sum((coefficient * cues[name] for name, coefficient in coefficients.items()), np.zeros(()))


def logit(probabilities: np.ndarray) -> np.ndarray:
    bounded = np.clip(probabilities, 1e-4, 1 - 1e-4)
    return np.log(bounded / (1 - bounded))


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2
