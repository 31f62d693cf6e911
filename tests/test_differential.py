"""Random models against an independent oracle, on seeds that are quick. benchmarks/differential.py runs any number."""

from dataclasses import replace

import pytest
from differential import judge as judging
from differential.cases import Repeat, generate
from differential.judge import Verdict, judge
from differential.questions import KINDS

import bayessym as bs

# Any change to the generators gives these seeds other models. Choose them again with the benchmark's --cap and --show.
SEEDS = [
    *(4, 6, 120, 188, 263, 289, 303, 345, 560, 1000, 1007, 1011, 1013, 1016, 1023, 1025, 1031, 1034, 1036, 1037),
    *(1042, 1047, 1048, 1049, 1056, 1057, 1059, 1062, 1070, 1072, 1075, 1076, 1077, 1079, 1080, 1082, 1084, 1089),
    *(1090, 1093, 1100, 1107, 1113, 1116, 1118, 1123, 1124, 1129, 1132, 1134, 1135, 1139, 1140, 1143, 1144, 1149),
    *(1151, 1152, 1156, 1166, 1168, 1174, 1178, 1179, 1187, 1188, 1196, 1197, 1198, 1199, 1203, 1204, 1206),
]
PLANTED_SEED = 303


@pytest.fixture(scope="module")
def cases():
    return [generate(seed) for seed in SEEDS]


@pytest.mark.parametrize("seed", SEEDS)
def test_no_answer_is_wrong_and_no_cause_is_false(seed):
    report = judge(generate(seed))
    assert not report.faults, str(report)
    assert any(finding.verdict is Verdict.RIGHT for finding in report.findings), str(report)


def test_the_seeds_cover_every_kind_of_question_and_of_repeat(cases):
    assert {name for case in cases for name, _ in case.questions} == {kind.name for kind in KINDS}
    assert {case.repeat for case in cases} == set(Repeat)


def test_a_seed_always_gives_the_same_model_and_questions():
    def written(seed):
        case = generate(seed)
        return case.model.text, [question.text for _, question in case.questions]

    assert written(7) == written(7) != written(8)


def spoiled(got):
    if callable(got):
        return lambda point: spoiled(got(point))
    if isinstance(got, dict):
        return {value + 1: mass for value, mass in got.items()}
    return list(map(spoiled, got)) if isinstance(got, list) else got + 0.2 * abs(got) + 0.2


def first_verdict(case, question):
    return judge(replace(case, questions=[question], order=[])).findings[0].verdict


@pytest.mark.parametrize("kind", [kind.name for kind in KINDS])
def test_a_planted_wrong_answer_is_caught(kind, cases, monkeypatch):
    read = judging.reading
    monkeypatch.setattr(judging, "reading", lambda answer, setting: spoiled(read(answer, setting)))
    asked = ((case, question) for case in cases for question in case.questions if question[0] == kind)
    verdicts = set()
    for case, question in asked:
        verdicts.add(first_verdict(case, question))
        if Verdict.WRONG in verdicts:
            break
    if verdicts == {Verdict.REJECTED}:
        pytest.skip("bayessym reads no question of this kind, so there is no answer to spoil")
    assert Verdict.WRONG in verdicts


@pytest.mark.parametrize(
    ("error", "verdict"),
    [
        (bs.Refusal("planted", "impossible"), Verdict.FALSE_CAUSE),
        (bs.Refusal("planted", "moment"), Verdict.FALSE_CAUSE),
        (bs.Refusal("planted", "reach"), Verdict.REFUSED),
        (bs.InputError("planted"), Verdict.REJECTED),
        (KeyError("planted"), Verdict.CRASH),
    ],
)
def test_a_planted_failure_gets_its_verdict(error, verdict, monkeypatch):
    def fail(posterior, question):
        raise error

    monkeypatch.setattr(bs.Posterior, "ask", fail)
    case = generate(PLANTED_SEED)
    assert first_verdict(case, case.questions[0]) is verdict


def test_an_answer_that_changes_in_company_is_caught(monkeypatch):
    solve = bs.Posterior.solve
    monkeypatch.setattr(bs.Posterior, "solve", lambda posterior, questions: solve(posterior, questions)[::-1])
    case = generate(PLANTED_SEED)
    numbers = [j for j, (kind, _) in enumerate(case.questions) if kind not in ("pmf", "posterior")]
    report = judge(replace(case, repeat=Repeat.TOGETHER, order=numbers))
    assert {finding.kind for finding in report.faults} == {Repeat.TOGETHER.value}
