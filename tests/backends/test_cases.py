"""Real sites' set-ups. Each folder's case.json has the right figures and answers.

In "want" and "json", null is an absent figure, and a list allows any of its values.
"""

import json
import re

import pytest

from gmond_batch.cli import main
from tests.support import FIXTURES

CASES = {path.parent: json.loads(path.read_text()) for path in FIXTURES.glob("cases/*/case.json")}
FIGURES = sorted(folder for folder, case in CASES.items() if case["want"])
ANSWERS = [
    pytest.param(folder, answer, id=f"{folder.name}-{'-'.join(answer['args'])}")
    for folder, case in sorted(CASES.items())
    for answer in case.get("answers", ())
]


def printed(capsys, folder, *arguments):
    main([*arguments, "--replay", str(folder)])
    return capsys.readouterr().out


def differences(found, wanted):
    def is_allowed(value, allowed):
        if isinstance(allowed, list):
            return any(is_allowed(value, one) for one in allowed)
        return value == pytest.approx(allowed, abs=0.002)

    return {k: (found.get(k), v) for k, v in wanted.items() if not is_allowed(found.get(k), v)}


@pytest.mark.parametrize("folder", FIGURES, ids=lambda folder: folder.name)
def test_the_figures_are_right(folder, capsys):
    case = CASES[folder]
    text = printed(capsys, folder, "metrics", "--format", "json", *case.get("args", []))
    assert differences(json.loads(text), case["want"]) == {}


@pytest.mark.parametrize(("folder", "answer"), ANSWERS)
def test_the_answer_is_right(folder, answer, capsys):
    text = " ".join(printed(capsys, folder, *answer["args"]).split())
    assert text
    assert [words for words in answer.get("says", ()) if not re.search(words, text)] == [], text
    assert [words for words in answer.get("never_says", ()) if re.search(words, text)] == [], text
    if "json" in answer:
        found = json.loads(printed(capsys, folder, *answer["args"], "--format", "json"))
        assert differences(found, answer["json"]) == {}
