"""A Nagios and Icinga plugin: poll once, print one line, and exit with 0 to 3.

A scheduler that does not answer is CRITICAL, and a mistake in the options UNKNOWN.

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
from collections.abc import Iterator, Mapping, Sequence
from typing import NoReturn

from gmond_batch import __version__
from gmond_batch.backends import Backend, Scope
from gmond_batch.cli import PROGRAM, complain, options
from gmond_batch.metrics import conditions
from gmond_batch.metrics.conditions import Comparison, Condition
from gmond_batch.metrics.stat import Level, Sample
from gmond_batch.metrics.topics import waste
from gmond_batch.poller import Health, Outcome, Poller, describe
from gmond_batch.readings import gmetad
from gmond_batch.settings import POLLING, SCHEDULER, SETTINGS, WASTE, Settings
from gmond_batch.views import nagios
from gmond_batch.views.nagios import Problem, State

EXAMPLE = """gmond-batch check --backend slurm
gmond-batch check --warning 'nodes_offline>0,queue_*_wait_oldest>1d' --critical 'nodes_down>10%'"""

DEFAULTS = {
    State.WARNING: "nodes_down>0,nodes_failing>0,poll_partial>0",
    State.CRITICAL: "nodes_down>50%",
}
#: The seconds that a scheduler gets. gmetad may get as many, and Nagios kills a plugin after 60.
TIMEOUT = 25
_ALL_OWNERS = 10_000

Conditions = Mapping[State, Sequence[Condition]]


class _Late(BaseException):
    """The time is up. It is no `Exception`, so that nothing within a poll catches it."""


def configure(parser: argparse.ArgumentParser) -> None:
    for state, default in DEFAULTS.items():
        word = state.name.lower()
        parser.add_argument(
            f"-{word[0]}",
            f"--{word}",
            action="append",
            default=[],
            metavar="CONDITIONS",
            help=f"{state.name} if any of these holds [{default.replace('%', '%%')}]",
        )
    parser.add_argument(
        "-t", dest="timeout", metavar="SECONDS", help=f"the time that a poll may take [{TIMEOUT}]"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="add the poll's warnings")
    parser.add_argument("-V", action="version", version=f"{PROGRAM} {__version__}")
    wanted = [name for name, s in SETTINGS.items() if s.group in (POLLING, SCHEDULER, WASTE)]
    options.add_settings(parser, [*wanted, "path", "env", "user", "gmond_conf", "state_dir"])
    # argparse's own status, 2, would read as CRITICAL.
    parser.error = _refuse  # type: ignore[method-assign]


def _refuse(message: str) -> NoReturn:
    print(nagios.line([Problem(State.UNKNOWN, message)]))
    sys.exit(State.UNKNOWN.value)


def run(args: argparse.Namespace) -> int:
    # Icinga takes standard error for a part of the answer.
    with contextlib.redirect_stderr(io.StringIO()) as remarks:
        try:
            state, line = _check(args)
        except Exception as error:
            state, line = State.UNKNOWN, nagios.line([Problem(State.UNKNOWN, describe(error))])
    print(line)
    if args.verbose:
        print(remarks.getvalue().replace("|", "/"), end="")
    return state.value


def _check(args: argparse.Namespace) -> tuple[State, str]:
    given = {State.WARNING: args.warning, State.CRITICAL: args.critical}
    chosen = {
        state: conditions.parse(texts if any(given.values()) else [DEFAULTS[state]])
        for state, texts in given.items()
    }
    settings = _settings(args, chosen)
    options.leave_root(args.user)
    problems: list[Problem] = []
    samples: list[Sample] = []
    for name, backend in options.chosen_backends(settings).items():
        outcome = _poll(name, backend, settings)
        for warning in outcome.warnings:
            complain(f"{name}: {warning}")
        if outcome.error:
            problems.append(Problem(_failure(outcome, backend), f"{name}: {outcome.error}"))
        health = Health(name)
        health.note(outcome)
        samples += [*(outcome.samples or ()), *health.samples(outcome.ended)]
    compared, unknown = _compare(chosen, samples)
    if any(given.values()) and not problems:
        problems += [Problem(State.UNKNOWN, f"{each.pattern} has no value") for each in unknown]
    problems += _breaches(compared)
    return nagios.state_of(problems), nagios.line(problems, samples, compared)


def _settings(args: argparse.Namespace, chosen: Conditions) -> Settings:
    """Ganglia is read, and every owner summed, only if a condition needs it."""
    settings = options.settings_of(args)
    patterns = [condition.pattern for found in chosen.values() for condition in found]
    keys = tuple(stat.key for stat in waste.STATS)
    owners = _ALL_OWNERS if any(map(_is_about_owners, patterns)) else 0
    return dataclasses.replace(
        settings,
        timeout=settings.timeout if args.timeout else min(settings.timeout, TIMEOUT),
        gmetad=settings.gmetad if any(p.endswith((*keys, "*")) for p in patterns) else "",
        top_users=owners,
        top_accounts=owners,
    )


def _is_about_owners(pattern: str) -> bool:
    return "_user_" in f"_{pattern}" or "_account_" in f"_{pattern}"


def _poll(name: str, backend: Backend, settings: Settings) -> Outcome:
    """`timeout` is for each command, and a plugin needs one for them all."""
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


def _failure(outcome: Outcome, backend: Backend) -> State:
    """A scheduler that hides its jobs, or whose commands we lack, may be perfectly well."""
    hidden = outcome.snapshot and not outcome.snapshot.jobs_outage
    if hidden or not any(map(backend.runner.which, backend.programs())):
        return State.UNKNOWN
    return State.CRITICAL


def _compare(
    chosen: Conditions, samples: Sequence[Sample]
) -> tuple[dict[State, list[Comparison]], list[Condition]]:
    """The comparisons, and the conditions that name nothing with a value."""
    by_name = {sample.name: sample for sample in samples}
    compared: dict[State, list[Comparison]] = {state: [] for state in chosen}
    levels = {sample.level for sample in samples}
    unknown = []
    for state, found in chosen.items():
        for condition in found:
            comparisons = list(conditions.compare(condition, by_name))
            compared[state] += comparisons
            # On an empty cluster there are no users.
            no_owners = any(
                condition.pattern.startswith(f"{level.value}_*") and level not in levels
                for level in (Level.USER, Level.ACCOUNT)
            )
            if not comparisons and not no_owners:
                unknown.append(condition)
    return compared, unknown


def _breaches(compared: Mapping[State, Sequence[Comparison]]) -> list[Problem]:
    """A stat is named once, in its worse state."""
    problems = {
        each.sample.name: Problem(state, nagios.breach(each))
        for state in (State.WARNING, State.CRITICAL)
        for each in compared[state]
        if each.holds
    }
    return list(problems.values())
