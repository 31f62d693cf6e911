"""Every example in the manual runs, and every link leads somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

import bayessym as bs
from bayessym import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "derivations" / "README.md"]
SPAWN_FOR_EVERY_PASS = """
import multiprocessing
from bayessym.numeric import parallel
multiprocessing.set_start_method("spawn", force=True)
parallel.WORTHWHILE = 0
"""


@pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch, capsys):
    """A `bayes` block is solved, and saved if it starts with its name. A `console` block must print what it shows."""
    text = page.read_text("utf-8")
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    shutil.copytree(ROOT / "derivations", tmp_path / "derivations", ignore=shutil.ignore_patterns("written"))
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for kind, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if kind == "python":
            exec(code, namespace)
        elif kind == "bayes":
            if named := re.match(r"# (\S+\.bayes)\n", code):
                Path(named[1]).write_text(code, encoding="utf-8")
            assert all(answer.as_json() for answer in bs.loads(code, digits=8).answers())
        elif kind == "console":
            for command, shown in re.findall(r"^\$ bayessym (.*)\n((?:(?!\$ ).*\n)*)", code, re.MULTILINE):
                if ".pdf" in command and not shutil.which("pdflatex"):
                    continue
                capsys.readouterr()
                status = cli.main(shlex.split(command, comments=True))
                printed = "".join(capsys.readouterr())
                assert status != cli.FAULTY or shown, printed
                for line in shown.splitlines():  # an error estimate may differ between platforms
                    assert line.partition("±")[0].strip(" …") in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_every_command_and_option_that_the_manual_names_exists(page, capsys):
    for command, rest in re.findall(r"(?:`|\$ |bin/)bayessym ([a-z]+)([^`\n]*)", page.read_text("utf-8")):
        with pytest.raises(SystemExit, match="0"):
            cli.parser().parse_args([command, "--help"])
        usage = capsys.readouterr().out
        assert set(re.findall(r"--[a-z]+", rest)) <= set(re.findall(r"--[a-z]+", usage)), (command, rest)


@cache
def sources():
    """The text of each file of code, under its path."""
    folders = ("bayessym", "benchmarks", "derivations", "tests")
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in (".py", ".toml")]
    return {f"/{path.relative_to(ROOT).as_posix()}": path.read_text("utf-8") for path in paths}


def sources_at(end):
    return [text for path, text in sources().items() if path.endswith(f"/{end}")]


def test_every_source_file_that_the_manual_or_a_docstring_names_exists():
    texts = {page.name: page.read_text("utf-8") for page in PAGES}
    texts |= {path: text for path, text in sources().items() if path.startswith("/bayessym/")}
    named = [(where, end) for where, text in texts.items() for end in re.findall(r"`([\w/]+\.(?:py|toml))`", text)]
    assert [(where, end) for where, end in named if not sources_at(end) and not (ROOT / end).exists()] == []


def test_the_names_in_the_architecture_are_where_it_says():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    words = set(re.findall(r"\w+", " ".join([*sources(), *sources().values()])))
    names = {part for name in re.findall(r"`([\w.]+)`", page) for part in name.split(".")}
    assert {name for name in names - words if not name.endswith("_NAME")} == set()
    placed = re.findall(r"`([\w.]+)`\s(?:in\s|of\s|\()`([\w/]+\.py)`", page)
    assert placed
    for name, end in placed:
        assert any(re.search(rf"\b{name.split('.')[-1]}\b", text) for text in sources_at(end)), (name, end)


@pytest.mark.slow
def test_the_process_pool_example_runs_as_a_script_under_spawn(tmp_path):
    (example,) = re.findall(r"```python\n(from concurrent.*?)```", (ROOT / "docs/accuracy.md").read_text("utf-8"), re.S)
    script = tmp_path / "example.py"
    script.write_text(SPAWN_FOR_EVERY_PASS + example, encoding="utf-8")
    done = subprocess.run([sys.executable, script], cwd=ROOT, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == str(bs.load(ROOT / "derivations/overlay.bayes").ask("mean(mu)"))
