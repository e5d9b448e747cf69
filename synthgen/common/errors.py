"""Errors that are the user's to mend, and are shown as one line."""

import importlib.util


class Keyword(str):
    """The name of a Python call's argument, as part of a message. A command shows its own flag in its place."""


OUT = Keyword("folder")
OVERWRITE_ADVICE = ("choose another ", OUT, ", or pass ", Keyword("overwrite=True"))


class InputError(ValueError):
    """A file, argument or setting cannot be used. The message names it and the cause.

    The message is the arguments joined: `InputError(Keyword("granularity"), f" {value}: must be between 0 and 1")`.
    """

    def __str__(self) -> str:
        return "".join(self.args)

    def within(self, *origin: str) -> "InputError":
        """The same error, after the name of the file or argument that it was found in."""
        return InputError(*origin, ": ", *self.args)


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if importlib.util.find_spec(module) is None]:
        raise InputError(f'{missing[0]} is not installed; in the synthgen checkout, run: pip install ".[{extra}]"')
