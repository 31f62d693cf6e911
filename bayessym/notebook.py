"""The cell magic `%%bayes`, for IPython and Jupyter. `%load_ext bayessym` installs it."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn, Protocol

from bayessym.api import loads
from bayessym.errors import InputError
from bayessym.language.reader import setting

if TYPE_CHECKING:
    from bayessym.answer import Answer
    from bayessym.derivation import Derivation


class _Shell(Protocol):
    """What is used of IPython's `InteractiveShell`."""

    user_ns: dict[str, object]

    def register_magic_function(self, func: Callable[[str, str], object], magic_kind: str) -> None: ...


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. {self.format_usage()}")


def _options(line: str) -> argparse.Namespace:
    parser = _Parser(prog="%%bayes", add_help=False)
    parser.add_argument("command", nargs="?", choices=("solve", "derive"), default="solve")
    parser.add_argument("--derive", dest="derives", action="store_true")
    parser.add_argument("--exercise", action="store_true")
    parser.add_argument("--digits", type=int)
    parser.add_argument("--lang", choices=("en", "ja"), default="en")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--name", help="a Python name under which to keep the posterior")
    return parser.parse_args(shlex.split(line))


def run_cell(line: str, cell: str, namespace: dict[str, object]) -> Derivation | list[Answer]:
    """Return the cell's answers, or its derivation."""
    options = _options(line)
    derives = options.derives or options.exercise or options.command == "derive"
    digits = (4 if derives else 30) if options.digits is None else options.digits
    post = loads(cell, digits=digits, name="<cell>", set=dict(map(setting, options.set)))
    if options.name:
        namespace[options.name] = post
    return (
        post.derivation(lang=options.lang, solutions=not options.exercise, digits=post.digits)
        if derives
        else post.answers()
    )


def load_ipython_extension(shell: _Shell) -> None:
    from IPython.core.error import UsageError  # which a notebook shows with no traceback

    def bayes(line: str, cell: str) -> Derivation | list[Answer]:
        """%%bayes [solve | derive] [--exercise] [--digits N] [--lang ja] [--set NAME=VALUE] [--name post]"""
        try:
            return run_cell(line, cell, shell.user_ns)
        except (InputError, ValueError) as error:
            raise UsageError(str(error)) from None

    shell.register_magic_function(bayes, "cell")
