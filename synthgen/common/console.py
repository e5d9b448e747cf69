"""What both commands share: every failure that is the user's to mend ends as one line."""

import io
import re
import sys
from typing import Any, NoReturn

import click

from synthgen.common.errors import InputError, Keyword

CONTEXT = {"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110}
# Those not spelt as their keywords are.
_FLAGS = {"exemplars": "--box", "overrides": "--set", "folder": "--out", "regions": "--region"}
_PREPARED = re.compile(r"\.synthgen.\w+.(staged|draft)[/\\]")


def explain(error: InputError | OSError) -> str:
    """The error as a command's user should read it: with flags where a Python caller reads keywords."""
    if isinstance(error, InputError):
        return "".join(_flag(part) if isinstance(part, Keyword) else part for part in error.args)
    if not (error.filename and error.strerror):
        return str(error)
    # Of a rename's two names, and of a file that is still being prepared, users know only the final one.
    return f"{_PREPARED.sub('', str(error.filename2 or error.filename))}: {error.strerror}"


def _flag(keyword: str) -> str:
    name = keyword.removesuffix("=True")
    return _FLAGS.get(name, "--" + name.replace("_", "-"))


def _only_one(context: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
    if len(values) > 1:
        raise click.UsageError(f"{option.opts[0]}: is given {len(values)} times, and takes only one")
    return values[0] if values else None


# For an option that names an input: by itself, click would keep the last and drop the others without a word.
ONCE: dict[str, Any] = {"multiple": True, "callback": _only_one}


def complain(message: str) -> None:
    click.echo(f"error: {' '.join(line.strip() for line in message.splitlines())}", err=True)


def run(command: click.Command) -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # on Windows, a pipe's code page lacks most scripts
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
