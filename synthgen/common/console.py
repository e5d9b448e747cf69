"""What both commands share: every failure that is the user's to mend ends as one line."""

import sys
from typing import NoReturn

import click

from synthgen.common.errors import InputError, Keyword

CONTEXT = {"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110}
_FLAGS = {"exemplars": "--box", "overrides": "--set", "folder": "--out"}  # those not spelt as their keywords are


def explain(error: InputError | OSError) -> str:
    """The error as a command's user should read it: with flags where a Python caller reads keywords."""
    if isinstance(error, InputError):
        return "".join(_flag(part) if isinstance(part, Keyword) else part for part in error.args)
    return f"{error.filename}: {error.strerror}" if error.filename and error.strerror else str(error)


def _flag(keyword: str) -> str:
    return _FLAGS.get(keyword, "--" + keyword.replace("_", "-"))


def complain(message: str) -> None:
    click.echo(f"error: {' '.join(line.strip() for line in message.splitlines())}", err=True)


def run(command: click.Command) -> NoReturn:
    status = 1
    try:
        status = command.main(standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.ClickException as error:
        complain(error.format_message())
        status = error.exit_code
    except click.Abort:
        complain("interrupted; finished work is kept")
        status = 130
    except (InputError, OSError) as error:
        complain(explain(error))
    sys.exit(status)
