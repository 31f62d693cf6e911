"""The `bayessym` command. The heavy imports wait until a command runs, so that `--help` answers at once."""

from __future__ import annotations

import argparse
import atexit
import gc
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from bayessym import __version__, limits
from bayessym.errors import BayessymError, InputError, Refusal

if TYPE_CHECKING:
    from bayessym.api import Posterior

ANSWERED, UNANSWERED, FAULTY, INTERRUPTED = 0, 1, 2, 130
QUIET_SECONDS = 2.0
YOUNG_OBJECTS = 50_000  # between collections of cycles. Formulas make few, and the default costs a sixth of a short run


def _between(low: int, high: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.isdecimal() or len(text) > len(str(high)) + 9 or not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"must be a whole number from {low} to the limit of {high}")
        return int(text)

    return convert


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="bayessym",
        description="Worked derivations, exact answers and right digits for small Bayesian models.",
        epilog="Exit status: 0 all answered; 1 a refusal, or check found a mismatch; 2 a fault in the input.",
    )
    top.add_argument("--version", action="version", version=f"bayessym {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    solve = commands.add_parser("solve", help="answer a model file's questions")
    solve.add_argument("file", help="a .bayes file")
    solve.add_argument("--json", action="store_true", help="print a reference file in place of text")
    solve.add_argument("-o", "--output", type=Path, metavar="OUT.json", help="write the reference file here")
    solve.add_argument("--joint", action="store_true", help="store in it the variables' dependence, for check")
    derive = commands.add_parser("derive", help="write the worked derivation")
    derive.add_argument("files", nargs="+", metavar="file", help="one .bayes file, or several for one handout")
    derive.add_argument(
        "-o", "--output", type=Path, metavar="OUT", help="a .tex, .md, .html or .pdf file (default: print LaTeX)"
    )
    derive.add_argument("--lang", choices=("en", "ja"), default="en", help="the language of the prose")
    derive.add_argument("--fragment", action="store_true", help="LaTeX for \\input, with no preamble")
    derive.add_argument("--exercise", action="store_true", help="the problem and its questions, without the solution")
    check = commands.add_parser("check", help="compare a sampler's draws with the true posterior")
    check.add_argument("file", help="a .bayes file, or a reference file")
    check.add_argument("draws", nargs="+", type=Path, help="CSV, NetCDF, Zarr or JSON files of draws")
    draws = commands.add_parser("draws", help="write independent draws from the posterior")
    draws.add_argument("file", help="a .bayes file")
    draws.add_argument("-n", type=_between(1, limits.DRAWN_VALUES), default=10_000, help="how many (default: 10000)")
    draws.add_argument("--seed", type=_between(0, 10**20), help="the same seed gives the same draws")
    draws.add_argument("--only", nargs="+", default=(), metavar="NAME", help="the names to write (default: all)")
    draws.add_argument("-o", "--output", type=Path, metavar="OUT.csv", help="write them here (default: print them)")
    for command, usual in ((solve, 30), (derive, 4)):
        command.add_argument(
            "--digits", type=_between(1, limits.DIGITS), default=usual, help=f"significant digits (default: {usual})"
        )
        command.add_argument("--prove", action="store_true", help="refuse any answer whose error is not a proved bound")
    for command in (solve, derive, check, draws):
        command.add_argument(
            "--set",
            action="append",
            default=[],
            metavar="NAME=VALUE",
            help="replace a constant, or give a symbol a value",
        )
        command.add_argument(
            "--engine", choices=("arb", "mpmath"), default="arb", help="mpmath is the slow, independent one"
        )
        command.add_argument(
            "--jobs", type=_between(1, 256), default=1, help="processes for long integrals (default: 1)"
        )
    return top


@contextmanager
def progress(status: Callable[[], str]) -> Iterator[None]:
    """Say on standard error what is being done, once it has taken two seconds."""
    done, start, live = threading.Event(), time.monotonic(), sys.stderr.isatty()

    def watch() -> None:
        pause, shown = QUIET_SECONDS, False
        while not done.wait(pause):
            line = f"working, {time.monotonic() - start:.0f} s: {status()[:60]}"
            print(f"\r\033[K{line}" if live else line, end="" if live else "\n", file=sys.stderr, flush=True)
            pause, shown = 0.5 if live else 15.0, True
        if shown and live:
            print("\r\033[K", end="", file=sys.stderr, flush=True)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


@contextmanager
def _loaded(file: str, options: argparse.Namespace) -> Iterator[Posterior]:
    from bayessym.api import load
    from bayessym.language.reader import setting
    from bayessym.reporting.terminal import printable

    with ExitStack() as stack:
        executor = None
        posts: list[Posterior] = []
        if options.jobs > 1:
            from bayessym.numeric.parallel import processes

            executor = stack.enter_context(processes(options.jobs))
        stack.enter_context(progress(lambda: printable(posts[0].numerics.status) if posts else "reading the model"))
        digits, prove = getattr(options, "digits", 30), getattr(options, "prove", False)
        settings = dict(map(setting, options.set))
        posts.append(load(file, digits=digits, engine=options.engine, prove=prove, executor=executor, set=settings))
        yield posts[0]


def _print(text: str) -> None:
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        with suppress(OSError):  # or Python would try the rest again as it exits, and show the error
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise SystemExit(UNANSWERED) from None
        print(f"cannot write to standard output: {error.strerror}", file=sys.stderr)
        raise SystemExit(FAULTY) from None


def _solve(options: argparse.Namespace) -> int:
    from bayessym.files import write_whole
    from bayessym.reference.files import reference_json

    if options.output and options.output.suffix.lower() != ".json":
        raise InputError(
            f"solve writes a reference file, so {options.output} must end in .json; for a document use derive"
        )
    with _loaded(options.file, options) as post:
        answers = post.answers()
        text = reference_json(post, joint=options.joint) if options.json or options.output else post.report() + "\n"
    if options.output:
        write_whole(options.output, text.encode(), post.inputs)
    else:
        _print(text)
    return UNANSWERED if any(answer.refusal for answer in answers) else ANSWERED


def _derive(options: argparse.Namespace) -> int:
    from bayessym.writing.document import Handout, check_format

    check_format(options.output, options.fragment)
    parts, refused = [], False
    for file in options.files:
        with _loaded(file, options) as post:
            parts.append(post.derivation(lang=options.lang, solutions=not options.exercise, digits=post.digits))
            refused |= any(answer.refusal for answer in post.answers())
            parts[-1].pages()
    if options.output:
        with progress(lambda: f"writing {options.output.name}"):
            Handout(parts).save(options.output, fragment=options.fragment)
    else:
        _print(Handout(parts).latex(fragment=options.fragment))
    return UNANSWERED if refused else ANSWERED


def _check(options: argparse.Namespace) -> int:
    from bayessym.api import check
    from bayessym.reference.files import load_reference

    if options.file.lower().endswith(".json"):
        if options.set:
            raise InputError("--set changes a model file, and this is a reference file")
        result = check(load_reference(options.file), options.draws)
    else:
        with _loaded(options.file, options) as post:
            result = check(post, options.draws)
    _print(f"{result}\n")
    return ANSWERED if result.passed else UNANSWERED


def _draws(options: argparse.Namespace) -> int:
    from bayessym.files import write_whole

    if options.output and options.output.suffix.lower() != ".csv":
        raise InputError(f"draws writes a table, so {options.output} must end in .csv")
    with _loaded(options.file, options) as post:
        post.numerics.status = "drawing"
        draws = post.draws(options.n, options.seed, names=options.only)
        text = draws.csv()
    if options.output:
        write_whole(options.output, text.encode(), post.inputs)
    else:
        _print(text)
    if draws.left_out:
        print(f"Left out for their length, unless named by --only: {', '.join(draws.left_out)}.", file=sys.stderr)
    print(draws.accuracy, file=sys.stderr)
    return ANSWERED


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        options = parser().parse_args(arguments)
    finally:
        _print("")  # what --help and --version have left in the buffer
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads only spin here
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)  # the last collection would only free what the system is about to take back
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        return {"solve": _solve, "derive": _derive, "check": _check, "draws": _draws}[options.command](options)
    except InputError as error:
        where = "" if error.place else f"{getattr(options, 'file', None) or options.files[0]}: "
        print("".join(c for c in f"{where}{error}" if c == "\n" or c.isprintable()), file=sys.stderr)
        return FAULTY
    except Refusal as refusal:
        print(f"no answer: {refusal}", file=sys.stderr)
        return UNANSWERED
    except BayessymError as error:  # a line that fails its check
        print(f"no page is written: {error}", file=sys.stderr)
        return UNANSWERED
    except KeyboardInterrupt:
        print("\nstopped", file=sys.stderr)
        return INTERRUPTED
