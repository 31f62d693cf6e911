"""An output harms no input and no other output, and a failure to write it is a message."""

import os
import re
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import bayessym as bs
from bayessym.cli import main
from bayessym.writing.formats.pdf import compile_tex

MODEL = 'p ~ Beta(1, 1)\nk ~ Binomial(5, p)\ndata k = column("k.csv", "k")\nask mean(p)\nplot p\n'
DATA = "k\n3\n"
OUTPUTS = [("solve", "out.json"), ("derive", "out.md")]
NAMES = ["第一回", "第二回", "a b", "a-b", "a_b", "a.b", "a  b", "a%b", "é", "e\u0301", "figure", "-", " "]
posix = pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.bayes").write_text(MODEL)
    Path("k.csv").write_text(DATA)


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


def test_documents_of_different_names_share_no_figure():
    derivation = bs.load("m.bayes").derivation()
    stems = [*NAMES, "x" * 240 + "1", "x" * 240 + "2"]
    names = [stem + suffix for stem in stems for suffix in (".md", ".MD", ".tex")]
    figures = [figure for name in names for figure in derivation.figure_names(name).values()]
    assert len({figure.lower() for figure in figures}) == len(names)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,150}\.(png|pdf)", figure) for figure in figures)


def test_each_page_shows_its_own_plot():
    for name, data in (("第一回.md", "k\n0\n"), ("第二回.md", "k\n5\n")):
        Path("k.csv").write_text(data)
        assert main(["derive", "m.bayes", "-o", name]) == 0
    shown = [re.search(r"!\[\]\((.*)\)", page.read_text("utf-8"))[1] for page in Path().glob("*.md")]
    assert len({Path(figure).read_bytes() for figure in shown}) == 2


@pytest.mark.parametrize("name", ["第一回 #1.tex", "a_b.tex"])
def test_latex_finds_the_figures(pdflatex, name):
    files = bs.load("m.bayes").derivation().files(name)
    assert compile_tex(files.pop(name).decode(), files)[0].startswith(b"%PDF")


@posix
@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("read", ["m.bayes", "k.csv"])
@pytest.mark.parametrize(
    "output", [(*pair, pair[1]) for pair in OUTPUTS] + [("derive", "out.md", "out-figure-1.png")], ids="-".join
)
def test_an_input_is_never_overwritten(capsys, link, read, output):
    command, out, name = output
    link(read, name)
    before = contents()
    assert main([command, "m.bayes", "-o", out]) == 2
    assert "would overwrite the input" in capsys.readouterr().err and contents() == before


def test_save_knows_the_inputs(tmp_path, monkeypatch):
    Path("m.md").write_text(MODEL)
    Path("more.json").write_text(DATA)
    post, before = bs.load("m.md").update(data={"k": [1]}), contents()
    monkeypatch.chdir(tmp_path.parent)
    for document in (post.derivation(), bs.Handout([bs.loads("x ~ Normal(0, 1)").derivation(), post.derivation()])):
        with pytest.raises(bs.InputError, match="overwrite"):
            document.save(tmp_path / "m.md")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(bs.InputError, match="overwrite"):
        post.reference('sum(column("more.json", "k"))').save("more.json")
    assert contents() == before


@posix
@pytest.mark.parametrize(("command", "out"), OUTPUTS)
def test_a_link_and_permissions_are_kept(command, out):
    (real := Path("elsewhere", f"real{Path(out).suffix}")).parent.mkdir()
    Path(out).symlink_to(real)
    assert main([command, "m.bayes", "-o", out]) == 0
    real.write_text("old")
    real.chmod(0o640)
    assert main([command, "m.bayes", "-o", out]) == 0
    assert Path(out).is_symlink() and real.read_text("utf-8") != "old" and stat.S_IMODE(real.stat().st_mode) == 0o640
    assert real.with_name("real-figure-1.png").exists() == (command == "derive")


@posix
def test_what_cannot_be_replaced_is_named(capsys, monkeypatch):
    Path("loop.json").symlink_to("loop.json")
    Path("folder.json").mkdir()
    Path("locked.json").write_text("old")
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "locked.json")
    for name in ("loop.json", "folder.json", "locked.json"):
        assert main(["solve", "m.bayes", "-o", name]) == 2
        assert f"cannot write {name}" in capsys.readouterr().err
    assert Path("loop.json").is_symlink() and Path("locked.json").read_text() == "old"


@posix
def test_a_pipe_is_written_to_and_not_replaced():
    os.mkfifo("out.json")
    with open(os.open("out.json", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        assert main(["solve", "m.bayes", "-o", "out.json"]) == 0
        assert pipe.read().startswith(b"{") and Path("out.json").is_fifo()


@pytest.mark.parametrize("out", ["out.md", "out.pdf"])
def test_a_full_disk_leaves_the_old_document_with_its_figures(capsys, monkeypatch, out):
    for name in (out, "out-figure-1.png"):
        Path(name).write_text("old")
    before, write, room = contents(), Path.write_bytes, iter([True])

    def fill(path, content):
        if not next(room, False):
            raise OSError(28, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", fill)
    monkeypatch.setattr("bayessym.writing.formats.pdf.shutil.which", lambda engine: engine)
    assert main(["derive", "m.bayes", "-o", out]) == 2
    assert "No space left" in capsys.readouterr().err and contents() == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("words", ["solve m.bayes", "derive m.bayes", "check m.bayes k.csv", "--help"])
def test_a_full_standard_output_is_a_message(words):
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "bayessym", *words.split()]
        buffered = os.environ | {"PYTHONUNBUFFERED": ""}
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=buffered)
    lines = [line for line in done.stderr.splitlines() if not line.startswith("working")]
    assert (done.returncode, lines) == (2, ["cannot write to standard output: No space left on device"])


def test_an_event_in_a_sum_is_printed_in_brackets():
    assert "mean=-0.1*x + (x >= 1)" in repr(bs.loads("x ~ Uniform(0, 2)\ny ~ Normal((x >= 1) - x/10, 1)"))
