"""Real sites' set-ups. Each folder's case.json has the right figures; null is an absent one."""

import json

import pytest

from tests.support import FIXTURES, cli, subset

CASES = sorted(FIXTURES.glob("cases/*/case.json"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.parent.name)
def test_the_figures_are_right(path):
    case = json.loads(path.read_text())
    done = cli("metrics", "--replay", path.parent, "--format", "json", *case.get("args", []))
    assert subset(json.loads(done.stdout), case["want"]) == pytest.approx(case["want"], abs=0.002)
