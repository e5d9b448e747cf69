"""What teaching reports."""

from dataclasses import dataclass
from pathlib import Path

from training.teaching.judging import Mistakes


@dataclass(frozen=True)
class KindOutcome:
    name: str
    objects: int  # that are labelled
    before: Mistakes  # on the held-out labels, as are the next two
    tuned: Mistakes | None  # None if nothing was tuned
    after: Mistakes  # of the weights that were written
    is_tuned: bool


@dataclass(frozen=True)
class Teaching:
    """It is also a path, so it can be passed as `weights`."""

    folder: Path
    pictures: int
    kinds: list[KindOutcome]
    notes: list[str]

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def before(self) -> Mistakes:
        return sum((kind.before for kind in self.kinds), Mistakes())

    @property
    def after(self) -> Mistakes:
        return sum((kind.after for kind in self.kinds), Mistakes())

    def __str__(self) -> str:
        lines = [_describe(kind) for kind in self.kinds]
        if self.before.labelled:
            lines.append(f"held-out error: {self.before.error:.1%} before, {self.after.error:.1%} after")
        return "\n".join([*lines, *self.notes])


def _describe(kind: KindOutcome) -> str:
    line = f"{kind.name}: {kind.objects} labelled"
    if kind.tuned is None:
        return line
    line += f"; of {kind.before.labelled} held out, {_mistakes(kind.before)} before, {_mistakes(kind.after)} after"
    if kind.is_tuned:
        return line
    cause = f"did worse ({_mistakes(kind.tuned)})" if kind.tuned.total > kind.before.total else "harmed another kind"
    return f"{line}. Tuning {cause}, so it keeps the starting network, with its name and examples"


def _mistakes(mistakes: Mistakes) -> str:
    return f"{mistakes.missed} missed and {mistakes.false} false"
