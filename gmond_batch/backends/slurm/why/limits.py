"""Weigh a job against the limits that are in force for it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Optional

from gmond_batch.backends.slurm.why import remedies
from gmond_batch.backends.slurm.why.ask import Ask
from gmond_batch.backends.slurm.why.charge import Charge
from gmond_batch.backends.slurm.why.in_force import Limit
from gmond_batch.backends.why.evidence import Finding, Proof, Remedy, Source
from gmond_batch.backends.why.request import MEMORY
from gmond_batch.limits import MIB
from gmond_batch.model import Cause
from gmond_batch.system import durations, words

_REASON = re.compile(
    r"(?:^|,)(?P<holder>Assoc|QOS|)(?P<bound>Grp|Max|Min)"
    r"(?P<what>Cpu|CPU|Memory|Mem|Node|Energy|Billing|GRES|License|BB|Unknown|TRES"
    r"|Jobs|SubmitJobs?|Wall(?:Duration)?)"
    r"(?P<time>(?:Run)?Min(?:ute)?s)?(?:Per(?P<per>Job|Node|User|Account|Acct))?"
    r"(?:Limit|NotSatisfied)?(?:,|$)"
)
#: What the names of the resources begin with that a reason's word stands for.
_RESOURCES = {
    **{word: word for word in ("cpu", "mem", "node", "energy", "billing")},
    **{word: f"{word}/" for word in ("gres", "license", "bb")},
    "memory": "mem",
}
_NOUNS = {"cpu": "CPU", "node": "node", "billing": "billing unit", "gres/gpu": "GPU"}
_SUFFIXES = {"Job": "PJ", "Node": "PN", "User": "PU", "Account": "PA", "Acct": "PA", None: ""}
#: Ended jobs count against these too.
_BUDGETS = ("GrpTRESMins", "GrpWall")
#: Only Slurm's own reason proves that one of these holds. An operator may have exempted the job's
#: time limit, and the others depend on a size that Slurm settles only when it picks the nodes.
_BY_REASON_ALONE = ("MaxWallPJ", "MaxTRESMinsPJ", "MaxTRESPN", "MinTRESPJ")


class Named(NamedTuple):
    """The kind of limit that a reason names."""

    of_association: bool
    key: str
    #: What the names of its resources begin with, for a key that lists several.
    resource: str

    def matches(self, limit: Limit) -> bool:
        is_of_kind = (self.of_association, self.key) == (limit.of_association, limit.key)
        return is_of_kind and limit.resource.startswith(self.resource)


def named_by(reason: str) -> Optional[Named]:
    match = _REASON.search(reason)
    if not match:
        return None
    bound, what = match["bound"], match["what"]
    if what == "Jobs":
        name = "Jobs"
    elif what.startswith("Submit"):
        name = "SubmitJobs"
    elif what.startswith("Wall"):
        name = "Wall"
    elif match["time"]:
        name = "TRESRunMins" if match["time"].startswith("Run") else "TRESMins"
    else:
        name = "TRES"
    suffix = "PJ" if bound == "Min" else _SUFFIXES[match["per"]]
    resource = _RESOURCES.get(what.lower(), "")
    return Named(match["holder"] == "Assoc", bound + name + suffix, resource)


def weigh(asked: Ask, charge: Charge, limits: Sequence[Limit], *, safe: bool) -> Iterator[Finding]:
    """Yield the limits that the job alone exceeds, and those that Slurm says it has reached.

    `safe` is that word of AccountingStorageEnforce: a job must be able to end within a budget.
    """
    named = named_by(asked.reason)
    for limit in limits:
        amount = _amount(asked, charge, limit, safe)
        if amount is None:
            continue
        is_named = named is not None and named.matches(limit)
        taken = limit.used + (limit.promised if safe else 0)
        # The reason vouches for a limit that may be scaled or overridden, if nothing is used of it.
        is_sure = limit.certain and limit.key not in _BY_REASON_ALONE
        if _exceeds(limit, amount, 0) and (is_sure or (is_named and not taken)):
            text = _sentence(limit, amount, charge, in_use=False, safe=safe)
            yield _never(asked, limit, text)
        elif (is_named and _exceeds(limit, amount, taken)) or _is_spent(limit, amount):
            yield _reached(limit, _sentence(limit, amount, charge, in_use=True, safe=safe))
        elif limit.certain and limit.key != "MinTRESPJ" and _exceeds(limit, amount, 0):
            text = _sentence(limit, amount, charge, in_use=False, safe=safe)
            yield _never(asked, limit, text)._replace(proof=None)


def doubts(asked: Ask, charge: Charge, limits: Sequence[Limit], *, safe: bool) -> Iterator[Finding]:
    """Yield the limits that the job alone would exceed on only some choices of nodes."""
    largest = Charge({**charge.amounts, "cpu": charge.most_cpus, "node": charge.most_nodes})
    # Memory for each CPU is booked for the rest of a whole node or core too.
    if asked.memory_per_cpu and "mem" in charge.amounts:
        booked = asked.memory_per_cpu * charge.most_cpus // MIB
        largest.amounts["mem"] = max(charge.amounts["mem"], booked)
    packed = asked._replace(request=asked.request._replace(most_nodes=charge.most_nodes))
    for limit in limits:
        least, most = _amount(asked, charge, limit, safe), _amount(packed, largest, limit, safe)
        if least is None or most is None or _exceeds(limit, least, 0):
            continue
        if _exceeds(limit, most, 0):
            text = f"{_head(limit)}; Slurm may give it {_spell(limit, most)}."
            remedy = Remedy("Submit it anew with a request that stays under that limit anywhere")
            meaning = "a limit may not allow its size"
            # Slurm picks the nodes anew when the job is due, and may then refuse it for good.
            yield Finding(Cause.POLICY, meaning, (text,), (remedy,), voids_plan=True)


def _on_each_node(asked: Ask, resource: str, total: int) -> float:
    """The least of a TRES that a job gets on each node, however Slurm spreads it."""
    needs = dict(asked.request.each_node)
    needs["mem"] = needs.get(MEMORY, 0) // MIB
    spread = total // (asked.request.most_nodes or total or 1)
    return max(needs.get(resource.removeprefix("gres/"), 0), spread)


def _amount(asked: Ask, charge: Charge, limit: Limit, safe: bool) -> Optional[float]:
    """What the job would add under a limit, if that is known."""
    key, minutes = limit.key, asked.least_minutes
    if "Jobs" in key:
        return 1
    if key in _BUDGETS and not safe:
        return 0
    if key == "MaxWallPJ":  # Slurm does not cut a job's time to suit this one.
        return asked.minutes
    if "Wall" in key:
        return minutes
    amount = charge.amounts.get(limit.resource)
    if amount is None:
        return 0 if key == "MinTRESPJ" else None
    if key.endswith("PN"):
        return _on_each_node(asked, limit.resource, amount)
    if "Mins" in key:
        return None if minutes is None or limit.weighted else amount * minutes
    return amount


def _exceeds(limit: Limit, amount: float, taken: float) -> bool:
    if limit.key == "MinTRESPJ":
        return amount < limit.allowed
    if limit.key in _BUDGETS and not amount:
        # A job without a resource is let through even a budget of 0 for it.
        return taken >= limit.allowed and bool(taken or limit.resource in ("", "cpu"))
    return taken + amount > limit.allowed


def _is_spent(limit: Limit, amount: float) -> bool:
    """Whether a budget has too little left, which no wait for other jobs can change."""
    return limit.certain and limit.key in _BUDGETS and _exceeds(limit, amount, limit.used)


def _never(asked: Ask, limit: Limit, text: str) -> Finding:
    if limit.allowed == 0:
        remedy = Remedy("Use another account or QOS, or ask the administrator to raise that limit")
    elif "Wall" in limit.key:
        remedy = remedies.shorten(asked, limit.allowed)
    else:
        bound = "least" if limit.key == "MinTRESPJ" else "most"
        amount = _spell(limit, limit.allowed)
        remedy = Remedy(f"Submit it anew with at {bound} {amount}, or under another account or QOS")
    meaning = "a limit does not allow a job of its size"
    reveals = (Source.OWNERS,) if limit.of_association and not _is_own(limit) else ()
    return Finding(Cause.BROKEN, meaning, (text,), (remedy,), proof=Proof.LIMIT, reveals=reveals)


def _is_own(limit: Limit) -> bool:
    return limit.key.endswith("PU") or limit.holder.startswith("user ")


def _reached(limit: Limit, text: str) -> Finding:
    finding = Finding(
        Cause.POLICY,
        f"a limit of {'its user or account' if limit.of_association else 'a QOS'} is reached",
        (text,),
        reveals=() if _is_own(limit) else (Source.JOBS, Source.OWNERS),
    )
    if limit.key in _BUDGETS:
        remedy = Remedy("Ask the administrator for more, or use another account")
        return finding._replace(remedies=(remedy,))
    return finding._replace(wait="for jobs under that limit to end")


def _sentence(limit: Limit, amount: float, charge: Charge, *, in_use: bool, safe: bool) -> str:
    key, allowed = limit.key, _spell(limit, limit.allowed)
    asks = f"it asks for {_spell(limit, amount)}"
    if charge.raised_by and limit.resource == "cpu":
        least = "at least " if charge.most_cpus > charge.amounts["cpu"] else ""
        asks = f"it counts as {least}{_spell(limit, amount)}, {charge.raised_by}"
    if key == "MinTRESPJ":
        return f"The minimum of {limit.holder} is {allowed} ({key}); {asks}."
    head = _head(limit)
    if not in_use:
        return f"{head}; {asks}." if amount and "Jobs" not in key else f"{head}."
    if "Jobs" in key:
        return f"{head}: {words.figure(limit.used)} in use."
    use = f"{_spell(limit, limit.used)} {'used so far' if key in _BUDGETS else 'in use'}"
    if safe and limit.promised:
        use += f", {_spell(limit, limit.promised)} kept for running jobs"
    return f"{head}: {use}, and {asks}." if amount else f"{head}: {use}."


def _head(limit: Limit) -> str:
    scope = {"PJ": " for one job", "PN": " on each node"}.get(limit.key[-2:], "")
    return f"The limit of {limit.holder} is {_spell(limit, limit.allowed)}{scope} ({limit.key})"


def _spell(limit: Limit, amount: float) -> str:
    resource = limit.resource
    if "Jobs" in limit.key:
        return words.count(amount, "running job")
    if "Wall" in limit.key:
        return durations.span(amount * 60)
    if "Mins" in limit.key:
        return words.count(amount, f"{'MiB' if resource == 'mem' else _noun(resource)}-minute")
    if resource == "mem":
        return f"{words.size(amount * MIB)} of memory"
    return words.count(amount, _noun(resource))


def _noun(resource: str) -> str:
    kind, _, name = resource.partition("/")
    if name.startswith("gpu:"):
        return f"{name.removeprefix('gpu:')} GPU"
    if kind == "license":
        return f"{name} seat"
    return _NOUNS.get(resource, f"{name or kind} unit")
