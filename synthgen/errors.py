"""The one exception that means "fix your input", as opposed to a bug."""


class InputError(ValueError):
    """Bad input. The message is one line that names the file or option and the cause."""
