"""What both commands share: every failure that is the user's to mend ends as one line."""

import sys
from typing import NoReturn

import click

from synthgen.errors import InputError

CONTEXT = {"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110}


def explain(error: InputError | OSError) -> str:
    named = isinstance(error, OSError) and error.filename and error.strerror
    return f"{error.filename}: {error.strerror}" if named else str(error)  # type: ignore[union-attr]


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
