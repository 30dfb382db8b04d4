"""The answer of `check`: a state for Nagios, and the problems that led to it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple, Optional, Union

from gmond_batch.answers.gaps import gaps_of
from gmond_batch.backends import Backend
from gmond_batch.metrics import conditions
from gmond_batch.metrics.conditions import Comparison, Condition
from gmond_batch.metrics.stat import Level, Sample
from gmond_batch.metrics.topics import waste
from gmond_batch.model import Snapshot
from gmond_batch.model.cards import CardHealth
from gmond_batch.poller import Health, Outcome


class State(IntEnum):
    """The plugin's exit status."""

    OK = 0
    WARNING = 1
    CRITICAL = 2
    UNKNOWN = 3


#: The conditions that apply if none is given.
DEFAULTS = {
    State.WARNING: "nodes_down>0,nodes_failing>0,gpus_faulty>0,gpu*_health>1",
    State.CRITICAL: "nodes_down>50%",
}
#: The worst first. A condition that cannot be checked must not hide behind a warning.
_SEVERITY = (State.CRITICAL, State.UNKNOWN, State.WARNING)
#: With a condition on one of these, a site decides for itself what a partial poll is.
_PARTIAL_STATS = ("poll_partial", "poll_skipped")
_GMETAD_STATS = ("gpus_faulty", *(stat.key for stat in waste.STATS))


class Rules(NamedTuple):
    """The conditions for WARNING and for CRITICAL."""

    conditions: Mapping[State, Sequence[Condition]]
    are_defaults: bool

    @classmethod
    def parse(cls, warning: Sequence[str] = (), critical: Sequence[str] = ()) -> Rules:
        """Parse the conditions of both flags. Any that is given replaces all the defaults."""
        if not warning and not critical:
            parsed = {state: conditions.parse([text]) for state, text in DEFAULTS.items()}
            return cls(parsed, are_defaults=True)
        given = {State.WARNING: warning, State.CRITICAL: critical}
        parsed = {state: conditions.parse(texts) for state, texts in given.items()}
        return cls(parsed, are_defaults=False)

    @property
    def _patterns(self) -> list[str]:
        return [each.pattern for found in self.conditions.values() for each in found]

    @property
    def need_gmetad(self) -> bool:
        """Whether a condition may name a stat that comes from the nodes' readings."""
        return any(pattern.endswith((*_GMETAD_STATS, "*")) for pattern in self._patterns)

    @property
    def need_owners(self) -> bool:
        """Whether a condition names a user's or an account's stat."""
        return any("_user_" in f"_{p}" or "_account_" in f"_{p}" for p in self._patterns)

    @property
    def judge_partial_polls(self) -> bool:
        """Whether a condition takes the place of the warning about a partial poll."""
        return any(pattern.endswith(_PARTIAL_STATS) for pattern in self._patterns)


class Mistake(NamedTuple):
    """The check could not be made, mostly because of its options."""

    message: str
    state: State = State.UNKNOWN


class FailedPoll(NamedTuple):
    backend: str
    message: str
    state: State


class PartialPoll(NamedTuple):
    """The poll gave figures, but not all of them."""

    backend: str
    gaps: tuple[str, ...]
    state: State = State.WARNING


class NoValue(NamedTuple):
    """A condition names no stat that has a value."""

    pattern: str
    state: State = State.UNKNOWN


class CardFault(NamedTuple):
    #: `None` for the host that runs the check.
    host: Optional[str]
    #: `None` if the host cannot read its cards at all.
    card: Optional[int]
    #: Words that follow "card 2".
    reason: str = ""


class Breach(NamedTuple):
    """A condition that holds, and so raises its state."""

    comparison: Comparison
    state: State
    #: The cards behind a stat of their health.
    faults: tuple[CardFault, ...] = ()


Problem = Union[Mistake, FailedPoll, PartialPoll, NoValue, Breach]


class Check(NamedTuple):
    #: The worst first.
    problems: Sequence[Problem]
    samples: Sequence[Sample] = ()
    #: Every comparison that was made, whether it holds or not, by the state that it stands for.
    comparisons: Sequence[tuple[State, Comparison]] = ()

    @property
    def state(self) -> State:
        return self.problems[0].state if self.problems else State.OK


def check(backends: Mapping[str, Backend], outcomes: Sequence[Outcome], rules: Rules) -> Check:
    """Judge one poll of each backend. The state is never OK on a partial picture."""
    samples: list[Sample] = []
    failures: list[Problem] = []
    for outcome in outcomes:
        health = Health(outcome.backend)
        health.note(outcome)
        samples += [*(outcome.samples or ()), *health.samples(outcome.ended)]
        if outcome.error:
            state = _state_of_failure(outcome, backends[outcome.backend])
            failures.append(FailedPoll(outcome.backend, outcome.error, state))
    comparisons, unmatched = _compare(rules, samples)
    snapshots = {o.backend: o.snapshot for o in outcomes if o.snapshot is not None}
    problems = [*failures, *_breaches(comparisons, snapshots)]
    if not failures and not rules.are_defaults:
        problems += [NoValue(condition.pattern) for condition in unmatched]
    problems += _partial_polls(snapshots, rules)
    problems.sort(key=lambda problem: _SEVERITY.index(problem.state))
    return Check(problems, samples, comparisons)


def _state_of_failure(outcome: Outcome, backend: Backend) -> State:
    """A failed poll is CRITICAL, unless the scheduler only hides jobs or has no clients here."""
    hides_jobs = outcome.snapshot and not outcome.snapshot.jobs_outage
    if hides_jobs or not any(map(backend.runner.which, backend.programs())):
        return State.UNKNOWN
    return State.CRITICAL


def _partial_polls(snapshots: Mapping[str, Snapshot], rules: Rules) -> Iterator[Problem]:
    for name, snapshot in snapshots.items():
        gaps = gaps_of(snapshot)
        if gaps and not rules.judge_partial_polls:
            yield PartialPoll(name, gaps)
        elif snapshot.nodes is None and snapshot.cards is None and rules.are_defaults:
            yield NoValue("nodes_down")


def _compare(
    rules: Rules, samples: Sequence[Sample]
) -> tuple[list[tuple[State, Comparison]], list[Condition]]:
    """Return the comparisons, and the conditions that name nothing with a value."""
    by_name = {sample.name: sample for sample in samples}
    # A cluster without jobs has no users and no accounts, which is no mistake in a condition.
    absent = {Level.USER, Level.ACCOUNT} - {sample.level for sample in samples}
    excused = tuple(f"{level.value}_*" for level in absent)
    comparisons, unmatched = [], []
    for state, found in rules.conditions.items():
        for condition in found:
            made = [(state, each) for each in conditions.compare(condition, by_name)]
            comparisons += made
            if not made and not condition.pattern.startswith(excused):
                unmatched.append(condition)
    return comparisons, unmatched


def _breaches(
    comparisons: Sequence[tuple[State, Comparison]], snapshots: Mapping[str, Snapshot]
) -> list[Breach]:
    """List the conditions that hold. Where both states' do for one stat, only CRITICAL is kept."""
    breaches = {}
    for state, each in sorted(comparisons, key=lambda pair: pair[0]):
        if each.holds:
            snapshot = snapshots.get(each.sample.backend)
            faults = tuple(_faults(each.sample, snapshot)) if snapshot else ()
            breaches[each.sample.name] = Breach(each, state, faults)
    return list(breaches.values())


def _faults(sample: Sample, snapshot: Snapshot) -> Iterator[CardFault]:
    """Yield the faulty cards behind a sample of `gpuN_health` or `gpus_faulty`."""
    if sample.level is Level.CARD and sample.stat.key == "health":
        for card in snapshot.cards or ():
            if str(card.index) == sample.subject and card.health_reason:
                yield CardFault(None, card.index, card.health_reason)
    elif sample.level is Level.CLUSTER and sample.stat.key == "gpus_faulty":
        for host, published in sorted((snapshot.node_cards or {}).items()):
            if published.poll_fails:
                yield CardFault(host, None)
            for card in published.cards:
                if card.health is CardHealth.FAULTY:
                    yield CardFault(host, card.index, card.health_reason)
