import json
import subprocess
import sys

import pytest

from bayessym import cli

COIN = "p ~ Beta(1, 1)\nk ~ Binomial(5, p)\ndata k = 3\n"


@pytest.fixture
def run(tmp_path, capsys):
    def run(command, text, *more):
        (tmp_path / "m.bayes").write_text(text, encoding="utf-8")
        status = cli.main([command, str(tmp_path / "m.bayes"), *map(str, more)])
        return status, *capsys.readouterr()

    return run


def test_help_imports_no_sympy():
    code = (
        "import sys; from bayessym import cli; cli.parser().format_help(); print({'sympy', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "set()"


def test_the_terminal_shows_the_model_fractions_and_tables(run):
    status, out, _ = run("solve", COIN + "ask mean(p)\nask pmf(k)\nask posterior(p)", "--digits", 8)
    assert status == 0 and "p ~ Beta(alpha=1, beta=1)" in out and "4/7 ≈ 0.57142857" in out
    assert "Beta(alpha=4, beta=3)" in out and any(line.split()[:2] == ["5", "4/33"] for line in out.splitlines())


def test_with_no_question_each_unknown_is_summarised(run):
    answers = json.loads(run("solve", COIN, "--json")[1])["answers"]
    assert [answer["query"] for answer in answers] == ["mean(p)", "sd(p)", "interval(p, 0.95)"]


def test_one_refusal_leaves_the_other_answers(run):
    status, out, _ = run("solve", "c ~ Cauchy(0, 1)\nask mean(c)\nask half: P(c > 0)", "--json")
    refused, answered = json.loads(out)["answers"]
    assert status == 1 and "does not exist" in refused["refused"]
    assert (answered["label"], answered["exact"], answered["latex"]) == ("half", "1/2", "\\tfrac{1}{2}")


def test_a_fault_has_its_place_and_overwrites_nothing(run, tmp_path):
    (tmp_path / "out.tex").write_text("precious")
    status, out, err = run("derive", "p ~ Beta(1, 1)\nask mean(q)", "-o", tmp_path / "out.tex")
    assert (status, out) == (2, "") and "m.bayes:2:10:" in err
    assert (tmp_path / "out.tex").read_text() == "precious"


@pytest.mark.parametrize(
    ("command", "name"), [("derive", "out.docx"), ("derive", "m.bayes"), ("solve", "m.bayes"), ("derive", "no/out.tex")]
)
def test_an_output_that_cannot_be_is_a_fault(run, tmp_path, command, name):
    assert run(command, COIN, "-o", tmp_path / name)[0] == 2
    assert [path.name for path in tmp_path.iterdir()] == ["m.bayes"] and (tmp_path / "m.bayes").read_text() == COIN


def test_derive_writes_figures_beside_the_document(run, tmp_path):
    assert run("derive", COIN + "ask mean(p)\nplot p", "-o", tmp_path / "my-notes.md")[0] == 0
    assert "(my-notes-figure-1.png)" in (tmp_path / "my-notes.md").read_text("utf-8")
    assert (tmp_path / "my-notes-figure-1.png").read_bytes().startswith(b"\x89PNG")


def test_derive_prints_latex_and_joins_files(run, tmp_path):
    assert run("derive", COIN + "ask mean(p)")[1].count("\\documentclass") == 1
    assert "Problem 2" in run("derive", COIN, tmp_path / "m.bayes", "--exercise")[1]


def test_progress_goes_to_standard_error_only_once_work_is_long(capsys, monkeypatch):
    with cli.progress(lambda: "quick"):
        pass
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(cli, "QUIET_SECONDS", 0.0)
    asked = cli.threading.Event()
    with cli.progress(lambda: asked.set() or "integrating"):
        asked.wait(30)
    assert "integrating" in capsys.readouterr().err
