"""A Nagios and Icinga plugin: poll once, print one line, and exit with 0 to 3.

A scheduler that does not answer is CRITICAL, a partial poll WARNING, and a mistake in the
options UNKNOWN.

A condition is a metric's name, one of > >= < <= = != and a number. The name needs no
batch_BACKEND_, and * in it stands for any text. The number may be a percentage of the total (10%)
or a time (90m, 2h, 1d). Any condition that you give replaces all the defaults.
"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import io
import signal
import sys
from collections.abc import Iterator
from typing import NoReturn

from gmond_batch import __version__
from gmond_batch.answers.check import DEFAULTS, Check, Mistake, Rules, check
from gmond_batch.backends import Backend, Scope
from gmond_batch.cli import PROGRAM, complain, options
from gmond_batch.poller import Outcome, Poller, describe
from gmond_batch.readings import gmetad
from gmond_batch.settings import POLLING, WASTE, Settings
from gmond_batch.views import nagios

EXAMPLE = """gmond-batch check --backend slurm
gmond-batch check --warning 'nodes_offline>0,queue_*_wait_oldest>1d' --critical 'nodes_down>10%'"""

#: The seconds that a poll may take. gmetad may take as long, and Nagios kills a plugin after 60.
TIMEOUT = 25
#: A value for `top_users` and `top_accounts` that publishes everyone.
_ALL_OWNERS = 10_000
#: The settings for finding waste that a single poll does not use.
_UNUSED = ("archive", "gmetad_rate")


class _Late(BaseException):
    """The time is up. It is no `Exception`, so that nothing within a poll catches it."""


def configure(parser: argparse.ArgumentParser) -> None:
    for state, default in DEFAULTS.items():
        word = state.name.lower()
        shown_default = default.replace(",", ", ").replace("%", "%%")
        parser.add_argument(
            f"-{word[0]}",
            f"--{word}",
            action="append",
            default=[],
            metavar="CONDITIONS",
            help=f"{state.name} if any of these holds [{shown_default}]",
        )
    parser.add_argument(
        "-t", dest="timeout", metavar="DURATION", help=f"the time that a poll may take [{TIMEOUT}]"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="add the poll's warnings")
    parser.add_argument("-V", action="version", version=f"{PROGRAM} {__version__}")
    readings = [name for name in options.settings_in(WASTE) if name not in _UNUSED]
    shown = [*options.ASKING, *readings, "state_dir"]
    options.add_settings(parser, shown, also=options.settings_in(POLLING, WASTE))
    # argparse's own status, 2, would read as CRITICAL.
    parser.error = _refuse  # type: ignore[method-assign]


def _refuse(message: str) -> NoReturn:
    answer = Check([Mistake(message)])
    print(nagios.line(answer))
    sys.exit(answer.state.value)


def run(args: argparse.Namespace) -> int:
    # Icinga takes standard error for a part of the answer.
    with contextlib.redirect_stderr(io.StringIO()) as remarks:
        try:
            answer = _check(args)
        except Exception as error:
            answer = Check([Mistake(describe(error))])
    print(nagios.line(answer, options.unheeded_user(args.user)))
    if args.verbose:
        print(remarks.getvalue().replace("|", "/"), end="")
    return answer.state.value


def _check(args: argparse.Namespace) -> Check:
    rules = Rules.parse(args.warning, args.critical)
    settings = _settings(args, rules)
    options.leave_root(args.user)
    backends = options.chosen_backends(settings)
    outcomes = [_poll(name, backend, settings) for name, backend in backends.items()]
    for outcome in outcomes:
        for warning in outcome.warnings:
            complain(f"{outcome.backend}: {warning}")
    return check(backends, outcomes, rules)


def _settings(args: argparse.Namespace, rules: Rules) -> Settings:
    """Read gmetad, and sum every owner's jobs, only if a condition needs that."""
    settings = options.settings_of(args)
    owners = _ALL_OWNERS if rules.need_owners else 0
    return dataclasses.replace(
        settings,
        timeout=settings.timeout if args.timeout else min(settings.timeout, TIMEOUT),
        gmetad=settings.gmetad if rules.need_gmetad else "",
        top_users=owners,
        top_accounts=owners,
    )


def _poll(name: str, backend: Backend, settings: Settings) -> Outcome:
    """Poll within one deadline. The `timeout` setting alone limits only each command."""
    # The extra second lets a single command that hangs be named.
    seconds = settings.timeout + 1
    if settings.gmetad:
        seconds += min(settings.timeout, gmetad.SECONDS)
    try:
        with _deadline(seconds):
            return Poller(name, backend, settings, scope=Scope(brief=True), records=False).poll()
    except _Late:
        error = f"the poll did not finish within {settings.timeout:g} s"
        return Outcome(name, ended=0, seconds=seconds, interval=0, error=error)


@contextlib.contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    def ring(*_: object) -> NoReturn:
        raise _Late

    previous = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
