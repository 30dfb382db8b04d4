import contextlib
import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests import needs
from tests.lab import lab, open_folder
from tests.lab.site import Site

# The same examples on every run, and no verdict that depends on the machine's speed.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Users other than root must be able to read what tests write for them.
os.umask(0o022)
# Hundreds of tests start our command, and compiling its source would be most of their time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# A background job starts with these ignored. Its children would inherit that, but not a handler.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_addoption(parser):
    parser.addoption("--refresh", action="store_true", help="rewrite golden files and references")


def pytest_configure(config):
    # The workers share one installed package. Set the variable to keep it between runs.
    if "GMOND_BATCH_TEST_SITE" not in os.environ:
        stack = contextlib.ExitStack()
        os.environ["GMOND_BATCH_TEST_SITE"] = str(stack.enter_context(open_folder()))
        config.add_cleanup(stack.close)


def pytest_collection_modifyitems(items):
    """Files with real servers take longest. They go first, so that none is left to run alone."""
    slow = {item.path for item in items if "site" in item.fixturenames}
    items.sort(key=lambda item: item.path not in slow)


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        needs.require(*marker.args)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


def pytest_terminal_summary(terminalreporter):
    if terminalreporter.stats.get("skipped"):
        terminalreporter.write_line(
            "The skipped tests need root, Pythons 2.7, 3.6, 3.9 and 3.13 (from pyenv), and:\n"
            f"  apt-get install --no-install-recommends {needs.PACKAGES}"
        )


@pytest.fixture
def golden(request):
    """Compare text with a file of ours, which `--refresh` rewrites."""

    def compare(path, text):
        if request.config.getoption("--refresh"):
            path.write_text(text)
        assert text == path.read_text(), f"{path.name} is stale; run `make refresh`"

    return compare


@pytest.fixture(scope="session")
def site():
    needs.require("bare", "loader")
    return Site(Path(os.environ["GMOND_BATCH_TEST_SITE"]))


@pytest.fixture
def host():
    """A lab with no scheduler."""
    with lab("bare") as running:
        yield running
