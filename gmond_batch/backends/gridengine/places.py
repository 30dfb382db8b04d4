"""The queue instances that suit a job's requests, however full they are now.

Each test gives `True`, `False`, or `None` where the configuration does not tell.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Optional

from gmond_batch.backends.gridengine import config
from gmond_batch.backends.gridengine.asks import Ask
from gmond_batch.backends.gridengine.config import ACCESS_LISTS, GLOBAL, Complex, HostLimits
from gmond_batch.backends.gridengine.hosts import ExecHost, Instance
from gmond_batch.backends.gridengine.patterns import matches
from gmond_batch.backends.gridengine.rules import QUEUE_LIMITS, Block, Rules
from gmond_batch.backends.parsing.records import Memo
from gmond_batch.backends.parsing.values import or_none

#: The load values that do not change while a host is up.
_STEADY = ("arch", "num_proc", "mem_total", "swap_total", "virtual_total")


class Place(NamedTuple):
    """A queue instance. Its settings and its host's are `None` if qconf has not told them."""

    host: ExecHost
    instance: Instance
    settings: Optional[Block]
    #: The queue's `complex_values`.
    values: Mapping[str, str]
    configured: Optional[HostLimits]

    @property
    def is_known(self) -> bool:
        return self.settings is not None and self.configured is not None

    @property
    def names(self) -> set[str]:
        """The names by which an access list or a refusal can mean it."""
        queue, host = self.instance.queue, self.host.name
        return {queue, f"{queue}@{host}", f"*@{host}", "*"}


class Condition(NamedTuple):
    """One request, with the positions of the places that fail it, and of those that may."""

    phrase: str
    barred: frozenset[int]
    doubtful: frozenset[int]


class _Offered(NamedTuple):
    """The values that a place has for one complex."""

    #: The queue's own limit, then the values of the queue, the host and the cell.
    limit: Optional[str]
    values: tuple[str, ...]
    #: Whether a value may be missing from those: it is not known, or a load sensor reports it.
    may_differ: bool


class Places:
    def __init__(
        self,
        hosts: Sequence[ExecHost],
        configured: Mapping[str, HostLimits],
        complexes: Mapping[str, Complex],
        rules: Optional[Rules],
    ) -> None:
        self.all = list(_places(hosts, configured, rules))
        self._complexes = complexes
        self._global = configured.get(GLOBAL)
        self._offers = Memo(self._group_by_offer)
        self._sets = Memo[tuple[str, tuple[Optional[bool], ...]], Condition](self._gather)
        self._resources = Memo(self._resource)
        self._queues = Memo(self._queue)
        self._environments = Memo(self._environment)
        self._forced = [name for name, each in complexes.items() if each.is_forced]
        self._without = Memo(self._lacking)
        self._access = Memo[tuple[frozenset[str], frozenset[str]], Condition](
            lambda lists: self._condition("who may use its queues", partial(_admits, *lists))
        )
        self._general = [
            self._condition("advance reservations", lambda p: not p.instance.reserved or None),
            self._condition("its queues' calendars", lambda p: not _is_off_by_calendar(p) or None),
            self._condition(
                "its queues' load thresholds", lambda p: not _is_idle_in_alarm(p) or None
            ),
        ]

    def conditions(self, ask: Ask) -> list[Condition]:
        found = [self._queues[ask.queues]] if ask.queues else []
        found += [self._resources[each] for each in ask.resources]
        found.append(self._environments[ask.environment])
        found.append(self._access[ask.refused, ask.admitted])
        asked = dict(ask.resources)
        found += [self._without[name] for name in self._forced if name not in asked]
        return [each for each in (*found, *self._general) if each.barred or each.doubtful]

    def _condition(self, phrase: str, test: Callable[[Place], Optional[bool]]) -> Condition:
        verdicts = list(enumerate(map(test, self.all)))
        barred = frozenset(position for position, verdict in verdicts if verdict is False)
        doubtful = frozenset(position for position, verdict in verdicts if verdict is None)
        return Condition(phrase, barred, doubtful)

    def _queue(self, patterns: tuple[str, ...]) -> Condition:
        def test(place: Place) -> Optional[bool]:
            verdicts = {_is_named(place, pattern) for pattern in patterns}
            if True in verdicts:
                return True
            return None if None in verdicts else False

        return self._condition(f"its -q {','.join(patterns)}", test)

    def _environment(self, pattern: Optional[str]) -> Condition:
        phrase = f"its -pe {pattern}" if pattern else "its need of a batch queue"
        return self._condition(phrase, partial(_runs, pattern))

    def _lacking(self, name: str) -> Condition:
        """A place that has a forced complex takes only the jobs that ask for it."""

        def test(place: Place) -> bool:
            return name not in place.values and not (
                place.configured and name in place.configured.values
            )

        return self._condition(f"its lack of a request for {name}", test)

    def _resource(self, request: tuple[str, str]) -> Condition:
        name, value = request
        phrase = f"its -l {name}={value}"
        if name == "hostname":
            return self._condition(phrase, lambda place: _is_named(place, f"*@{value}"))
        if name == "qname":
            return self._condition(phrase, lambda place: _is_named(place, value))
        # Thousands of jobs may differ in an amount, so equal places are tested once.
        known = self._complexes.get(name)
        verdicts = tuple(_meets(known, value, offered) for offered in self._offers[name])
        return self._sets[name, verdicts]._replace(phrase=phrase)

    def _gather(self, tested: tuple[str, tuple[Optional[bool], ...]]) -> Condition:
        name, verdicts = tested
        by_verdict: defaultdict[Optional[bool], set[int]] = defaultdict(set)
        for verdict, positions in zip(verdicts, self._offers[name].values()):
            by_verdict[verdict].update(positions)
        return Condition("", frozenset(by_verdict[False]), frozenset(by_verdict[None]))

    def _group_by_offer(self, name: str) -> dict[_Offered, list[int]]:
        groups = defaultdict(list)
        known = self._complexes.get(name)
        for position, place in enumerate(self.all):
            limit = place.settings[name] if place.settings and name in QUEUE_LIMITS else None
            levels = [level for level in (place.configured, self._global) if level]
            values = [place.values.get(name), *(level.values.get(name) for level in levels)]
            loads = [level.loads[name] for level in levels if name in level.loads]
            may_differ = not place.is_known or not place.host.reports_load
            if known and known.is_amount:
                values, may_differ = [], not place.is_known
            elif name in _STEADY and loads:
                values += loads
            elif loads or (known and known.is_of_queues):
                may_differ = True
            offered = _Offered(limit, tuple(filter(None, values)), may_differ)
            groups[offered].append(position)
        return groups


def _places(
    hosts: Sequence[ExecHost], configured: Mapping[str, HostLimits], rules: Optional[Rules]
) -> Iterator[Place]:
    values = Memo(config.assignments)
    for host in hosts:
        for instance in host.instances:
            block = rules.of_instance(instance.queue, host.name) if rules else None
            own = values[block["complex_values"]] if block else {}
            yield Place(host, instance, block, own, configured.get(host.name))


def _is_named(place: Place, request: str) -> Optional[bool]:
    """Test `queue`, `queue@host` or `queue@@group`. We do not know a host group's members."""
    queue, _, host = request.partition("@")
    if not matches(place.instance.queue, queue or "*"):
        return False
    if "@" in host:
        return None
    name, pattern = place.host.name.lower(), host.lower() or "*"
    # Whether a host's domain counts depends on the cell's `ignore_fqdn`.
    short = name.partition(".")[0]
    verdicts = {matches(name, pattern), matches(short, pattern.partition(".")[0])}
    return verdicts.pop() if len(verdicts) == 1 else None


def _is_off_by_calendar(place: Place) -> bool:
    return "C" in place.instance.state or "D" in place.instance.state


def _is_idle_in_alarm(place: Place) -> bool:
    """An alarm that no job causes may never end."""
    return "a" in place.instance.state and place.host.reports_load and not place.host.used


def _runs(environment: Optional[str], place: Place) -> Optional[bool]:
    if place.settings is None:
        return None
    if environment:
        offered = config.listed_names(place.settings["pe_list"])
        return any(matches(name, environment) for name in offered)
    # qstat does not tell a batch job from an interactive one.
    kinds = place.settings["qtype"]
    return "BATCH" in kinds or (None if "INTERACTIVE" in kinds else False)


def _admits(refused: frozenset[str], admitted: frozenset[str], place: Place) -> Optional[bool]:
    if place.names & refused:
        return False
    if place.configured and place.configured.is_restricted:
        return None
    has_lists = place.settings and any(place.settings[key] != "NONE" for key in ACCESS_LISTS)
    return None if has_lists and not place.names & admitted else True


def _meets(known: Optional[Complex], asked: str, offered: _Offered) -> Optional[bool]:
    """Test a queue's limit and a fixed value. Whether an amount suffices is left to `shapes`."""
    if known is None:
        return None
    values = offered.values
    if offered.limit:
        values = (offered.limit, *values)
    verdicts = {_compares(known, asked, value) for value in values}
    if known.is_amount and not verdicts:
        return None if offered.may_differ else True
    if offered.may_differ and not offered.limit:
        return None
    if not verdicts:
        return False if or_none(config.number, asked) != 0 else None
    return verdicts.pop() if len(verdicts) == 1 else None


def _compares(known: Complex, asked: str, value: str) -> Optional[bool]:
    if known.relation == "EXCL":
        return True
    if known.is_text:
        if known.relation != "==" or known.kind == "HOST":
            return None
        ignores_case = known.kind == "CSTRING"
        return matches(value.lower(), asked.lower()) if ignores_case else matches(value, asked)
    wanted, most = known.amount(asked), known.amount(value)
    if wanted is None or most is None:
        return None
    return {"<=": wanted <= most, "==": wanted == most, ">=": wanted >= most}.get(known.relation)
