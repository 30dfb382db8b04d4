"""The resource quotas that keep a job waiting, with what is allowed and what is used.

The scheduler names a quota only for a serial job, and only with `schedd_job_info`. Of a parallel
job it says no more than that its environment offers too few slots. So the rules are applied here
too, as far as that can be done for certain.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple, Optional

from gmond_batch.backends.gridengine.config import number
from gmond_batch.backends.parsing.values import or_none
from gmond_batch.backends.parsing.xmlstream import elements
from gmond_batch.backends.why.findings import Finding
from gmond_batch.model import Cause, Job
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

    rule: str
    #: Whose it is, by filter.
    owners: Mapping[str, str]
    #: Whether the scheduler named it.
    is_blamed: bool = False


class Use(NamedTuple):
    """A line of qquota, which lists only what is in use."""

    rule: str
    filters: Mapping[str, str]
    resource: str
    #: As worked out, if the rule has a formula.
    limit: str
    used: str


def rules(listing: bytes) -> list[Rule]:
    """Those of the enabled sets in `qconf -srqs`: `limit name r1 users {*} to slots=4`."""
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
    """From `qquota -xml`."""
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


def candidates(job: Job, messages: Iterable[str], known: Sequence[Rule]) -> list[Quota]:
    """Those that the scheduler blames, and those that surely apply to the job. Each rule once."""
    found: dict[str, Quota] = {}
    for match in filter(None, map(_BLAMED.search, messages)):
        owners = {name: owner for name, owner in zip(_FILTERS, match[1].split("/")) if owner}
        found.setdefault(match[2], Quota(match[2], owners, is_blamed=True))
    for quota in _applying(job, known):
        found.setdefault(quota.rule, quota)
    return list(found.values())


def _applying(job: Job, known: Sequence[Rule]) -> Iterator[Quota]:
    """Of each set, only the first rule that matches counts."""
    facts = {"users": job.user}
    if len(job.queues) == 1:
        facts["queues"] = job.queues[0]
    settled = set()
    for rule in known:
        verdicts = [_admits(text, facts.get(name)) for name, text in rule.filters.items()]
        if rule.rule_set in settled or False in verdicts:
            continue
        settled.add(rule.rule_set)
        if None not in verdicts:
            own = [n for n, text in rule.filters.items() if text[0] == "{" or text == facts[n]]
            yield Quota(rule.name, {name: facts[name] for name in own})


def _admits(text: str, name: Optional[str]) -> Optional[bool]:
    """Whether a filter such as `{*,!ann}` does. We do not know the members of `@group`."""
    if name is None or "@" in text:
        return None
    patterns = text.strip("{}").split(",")
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")] or ["*"]
    barred = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    return any(fnmatchcase(name, p) for p in wanted) and not any(
        fnmatchcase(name, p) for p in barred
    )


def finding(
    quota: Quota,
    known: Sequence[Rule],
    in_use: Optional[Sequence[Use]],
    asked: Mapping[str, Optional[float]],
) -> Optional[Finding]:
    """`asked` has those of the job's requests that we can count. Other limits are only named."""
    rule = next((rule for rule in known if rule.name == quota.rule), None)
    limits = {name: (limit, "0") for name, limit in rule.limits.items()} if rule else {}
    for use in in_use or ():
        if _is_of(quota, use):
            limits[use.resource] = use.limit, use.used
    reached, others, too_much = [], [], False
    for resource, (limit, used) in limits.items():
        text = f"The quota {quota.rule} limits {_whom(quota)} to {resource}={limit}"
        if in_use is not None:
            text += f"; in use: {used}"
        amount, most = asked.get(resource), or_none(number, limit)
        if amount and most is not None and amount + (or_none(number, used) or 0) > most:
            reached.append(f"{text}, and this job asks for {words.figure(amount)}.")
            # A quota of 0 is how a cell is paused.
            too_much |= amount > most > 0
        else:
            others.append(f"{text}.")
    if not reached and not quota.is_blamed:
        return None
    blockers = tuple(reached or others or [f"The scheduler blames the quota {quota.rule}."])
    if too_much:
        # The job may yet start in a queue or on a host that the rule does not cover.
        everywhere = rule and not {"queues", "hosts"} & rule.filters.keys()
        advice = "Ask for less, or ask an administrator to raise the quota."
        cause = Cause.BROKEN if everywhere else Cause.POLICY
        return Finding(cause, "it asks for more than a quota allows", blockers, advice)
    advice = "Wait until jobs under that quota have ended, or ask for less."
    return Finding(Cause.POLICY, "a resource quota is reached", blockers, advice)


def _whom(quota: Quota) -> str:
    who = f"user {quota.owners['users']}" if "users" in quota.owners else "its users together"
    places = (f"{word} {quota.owners[n]}" for n, word in _PLACES.items() if n in quota.owners)
    return " ".join([who, *places])


def _is_of(quota: Quota, use: Use) -> bool:
    """A rule for `{*}` is listed once for each match. qquota may drop a host's domain."""
    return use.rule == quota.rule and all(
        owner == use.filters[name] or owner.startswith(f"{use.filters[name]}.")
        for name, owner in quota.owners.items()
    )
