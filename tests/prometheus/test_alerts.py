import re
import shutil
import subprocess

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.needs("promtool")

RULES = ROOT / "prometheus"
ALERTS = set(re.findall(r"alert: (\w+)", (RULES / "alerts.yml").read_text()))
TESTS = sorted(RULES.glob("*_test.yml"))


def promtool(*files):
    done = subprocess.run(["promtool", "test", "rules", *files], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_each_alert_fires_and_only_when_it_should():
    tested = re.findall(r"- alertname: (\w+)", "".join(path.read_text() for path in TESTS))
    assert set(tested) == ALERTS
    status, output = promtool(*TESTS)
    assert status == 0, output


def test_the_planned_outage_would_set_them_off_if_it_were_not_planned(tmp_path):
    text = (RULES / "alerts_test.yml").read_text()
    head, outage = text.partition("tests:")[0], text[text.index("  # A planned outage.") :]
    unplanned = re.sub(r".*batch_maintenance_nodes.*\n", "", outage)
    (tmp_path / "test.yml").write_text(f"{head}tests:\n{unplanned}")
    shutil.copy(RULES / "alerts.yml", tmp_path)
    fired = re.findall(r'alertname="(\w+)"', promtool(tmp_path / "test.yml")[1])
    assert ALERTS - set(fired) == {name for name in ALERTS if name.startswith("BatchCard")}


def test_the_manual_lists_every_alert():
    assert set(re.findall(r"``(Batch\w+)``", (ROOT / "docs/alerts.rst").read_text())) == ALERTS
