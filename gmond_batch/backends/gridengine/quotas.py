"""The resource quotas that keep a job waiting, with what is allowed and what is used.

The scheduler names a quota only for a serial job, and only with `schedd_job_info`. Of a parallel
job it says no more than that its environment offers too few slots. So the rules are applied here
too, as far as that can be done for certain.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple, Optional

from gmond_batch.backends.gridengine.config import number, passes
from gmond_batch.backends.parsing.values import or_none
from gmond_batch.backends.parsing.xmlstream import elements
from gmond_batch.backends.why.evidence import Finding, Proof, Remedy
from gmond_batch.model import Cause
from gmond_batch.system import words

#: As in `exceeds limit "ann////node1/" in rule "maxslots/2"`.
_BLAMED = re.compile(r'exceeds limit "([^"]*)" in rule "([^"]+)"')
_FILTERS = ("users", "projects", "pes", "queues", "hosts")
_PLACES = {"projects": "in project", "pes": "in", "queues": "in queue", "hosts": "on host"}


class Rule(NamedTuple):
    rule_set: str
    #: Its name, or else its position in the set.
    label: str
    #: Such as "users": "{*}". Braces give each match an allowance of its own.
    filters: Mapping[str, str]
    limits: Mapping[str, str]

    @property
    def name(self) -> str:
        return f"{self.rule_set}/{self.label}"


class Quota(NamedTuple):
    """One allowance of a rule."""

    rule: Rule
    #: Whose it is, by filter.
    owners: Mapping[str, str]
    #: Whether it binds the job wherever that would run.
    is_sure: bool


class Use(NamedTuple):
    """A line of qquota, which lists only what is in use."""

    rule: str
    filters: Mapping[str, str]
    resource: str
    #: As worked out, if the rule has a formula.
    limit: str
    used: str


#: The lines of qquota, by their rule's name and their user. One for all users has "".
Uses = Mapping[tuple[str, str], Sequence[Use]]


def rules(listing: bytes) -> list[Rule]:
    """Read the rules of the enabled sets in `qconf -srqs`: `limit name r1 users {*} to slots=4`."""
    found: list[Rule] = []
    rule_set, is_enabled, position = "", False, 0
    for line in listing.decode(errors="replace").splitlines():
        key, *rest = line.replace(", ", ",").split() or [""]
        if key == "name" and rest:
            rule_set, position = rest[0], 0
        elif key == "enabled" and rest:
            is_enabled = rest[0].upper() in ("TRUE", "1")
        elif key == "limit" and is_enabled:
            position += 1
            fields = dict(zip(rest[::2], rest[1::2]))
            pairs = (limit.partition("=") for limit in fields.get("to", "").split(","))
            filters = {name: fields[name] for name in _FILTERS if name in fields}
            limits = {resource: amount for resource, _, amount in pairs if amount}
            found.append(Rule(rule_set, fields.get("name", str(position)), filters, limits))
    return found


def uses(pieces: Iterable[bytes]) -> list[Use]:
    """Read `qquota -xml`."""
    found = []
    for entry in elements(pieces, "qquota_result", "{*}qquota_rule", "qquota"):
        filters = {name: entry.findtext("{*}" + name, "") for name in _FILTERS}
        for limit in entry.iterchildren("{*}limit"):
            found.append(
                Use(
                    rule=entry.get("name", ""),
                    filters=filters,
                    resource=limit.get("resource", ""),
                    limit=limit.get("limit", ""),
                    used=limit.get("value", "0"),
                )
            )
    return found


def by_rule(found: Iterable[Use]) -> Uses:
    grouped = defaultdict(list)
    for use in found:
        grouped[use.rule, ""].append(use)
        if use.filters["users"]:
            grouped[use.rule, use.filters["users"]].append(use)
    return dict(grouped)


def applying(
    facts: Mapping[str, str],
    known: Sequence[Rule],
    is_in_list: Callable[[str], Optional[bool]] = lambda _: None,
) -> Iterator[Quota]:
    """The quotas that do or may bind a job. Of each set, only the first rule that matches counts.

    `facts` has what is known of the job, by filter. A serial job's "pes" is empty. `is_in_list`
    tells whether an access list has the job's owner.
    """
    settled, in_doubt = set(), set()
    for rule in known:
        verdicts = [
            _admits(text, facts.get(name), is_in_list if name == "users" else lambda _: None)
            for name, text in rule.filters.items()
        ]
        if rule.rule_set in settled or False in verdicts:
            continue
        if None in verdicts:
            in_doubt.add(rule.rule_set)
        else:
            settled.add(rule.rule_set)
        own = [
            name for name, text in rule.filters.items() if text[0] == "{" or text == facts.get(name)
        ]
        owners = {name: facts[name] for name in own if facts.get(name)}
        yield Quota(rule, owners, is_sure=rule.rule_set not in in_doubt)


def _admits(
    text: str, name: Optional[str], is_in_group: Callable[[str], Optional[bool]]
) -> Optional[bool]:
    """Test a filter such as `{*,!ann,!@staff}`."""
    if name is None:
        return None
    if not name:
        return None if "!" in text else False

    def is_meant(pattern: str) -> Optional[bool]:
        return is_in_group(pattern[1:]) if pattern.startswith("@") else fnmatchcase(name, pattern)

    patterns = text.strip("{}").split(",")
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")]
    barred = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    return passes(wanted, barred, is_meant)


def blamed(messages: Iterable[str], candidates: Iterable[Quota]) -> Iterator[Quota]:
    """The candidates that the scheduler names, each with the owners of its first message."""
    candidates = list(candidates)
    # Under the other sets, the rule that binds a job in one place binds it everywhere.
    by_place = {
        q.rule.rule_set for q in candidates if q.rule.filters.keys() - {"users", "projects"}
    }
    named: dict[str, str] = {}
    for match in filter(None, map(_BLAMED.search, messages)):
        named.setdefault(match[2], match[1])
    for quota in candidates:
        if quota.rule.name in named:
            owners = zip(_FILTERS, named[quota.rule.name].split("/"))
            yield quota._replace(
                owners={**quota.owners, **{name: owner for name, owner in owners if owner}},
                is_sure=quota.rule.rule_set not in by_place,
            )


def may_forbid(quota: Quota, totals: Mapping[str, float], asked: Collection[str]) -> bool:
    """Whether a quota could keep a job out of an idle cell, although `findings` cannot prove it."""
    for resource, limit in quota.rule.limits.items():
        most = or_none(number, limit)
        if resource in totals:
            if most is None or (totals[resource] > most and not quota.is_sure):
                return True
        elif resource in asked:
            return True
    return False


def findings(quota: Quota, uses: Optional[Uses], totals: Mapping[str, float]) -> Iterator[Finding]:
    """The limits of a quota that a job would pass. `totals` is what it takes of each consumable."""
    limits = {name: (limit, "0") for name, limit in quota.rule.limits.items()}
    for use in (uses or {}).get((quota.rule.name, quota.owners.get("users", "")), ()):
        if _is_of(quota, use):
            limits[use.resource] = use.limit, use.used
    for resource, (limit, used) in limits.items():
        amount, most = totals.get(resource), or_none(number, limit)
        if not amount or most is None or amount + (or_none(number, used) or 0) <= most:
            continue
        text = f"The quota {quota.rule.name} limits {_whom(quota)} to {resource}={limit}"
        if amount <= most:
            text += f"; in use: {used}"
        asked = words.size(amount) if amount >= 2**20 else words.figure(amount)
        blockers = (f"{text}, and this job asks for {asked}.",)
        # Under a rule that binds only on some hosts or queues, the job waits for room on others.
        cause = Cause.POLICY if quota.is_sure else Cause.CAPACITY
        if amount <= most:
            wait = "for jobs under that quota to end"
            yield Finding(cause, "a resource quota is reached", blockers, wait=wait)
            continue
        meaning = "it asks for more than a quota allows"
        remedies = (Remedy("Ask for less, or ask an administrator to raise the quota"),)
        # A quota of 0 is how a cell is paused.
        if quota.is_sure and most > 0:
            yield Finding(Cause.BROKEN, meaning, blockers, remedies, proof=Proof.LIMIT)
        else:
            yield Finding(cause, meaning, blockers, remedies)


def _whom(quota: Quota) -> str:
    who = f"user {quota.owners['users']}" if "users" in quota.owners else "its users together"
    places = (f"{word} {quota.owners[n]}" for n, word in _PLACES.items() if n in quota.owners)
    return " ".join([who, *places])


def _is_of(quota: Quota, use: Use) -> bool:
    """Whether a line of qquota is about this quota.

    A rule for `{*}` is listed once for each match. qquota may drop a host's domain.
    """
    return all(
        owner == use.filters[name] or owner.startswith(f"{use.filters[name]}.")
        for name, owner in quota.owners.items()
    )
