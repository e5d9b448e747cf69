"""Errors that are the user's to mend, and are shown as one line."""

import importlib.util


class InputError(ValueError):
    """A file, option or setting cannot be used. The message names it and the cause."""


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if importlib.util.find_spec(module) is None]:
        raise InputError(f'{missing[0]} is not installed; in the synthgen checkout, run: pip install ".[{extra}]"')
