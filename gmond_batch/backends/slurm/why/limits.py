"""The limit of an association or a QOS that a reason names: whose it is, and its figures."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple, Optional

from gmond_batch.backends.slurm import tres
from gmond_batch.backends.slurm.why.inquiry import Inquiry, Record, bare
from gmond_batch.backends.slurm.why.subject import Subject
from gmond_batch.limits import MIB
from gmond_batch.model import Cause
from gmond_batch.model.explanation import Details
from gmond_batch.system import durations, words

REASON = re.compile(
    r"(?P<holder>Assoc|QOS|)(?P<bound>Grp|Max|Min)"
    r"(?P<what>Cpu|CPU|Memory|Mem|Node|Energy|Billing|GRES|License|BB|Unknown|TRES"
    r"|Jobs|SubmitJobs?|Wall(?:Duration)?)"
    r"(?P<time>(?:Run)?Min(?:ute)?s)?(?:Per(?P<per>Job|Node|User|Account|Acct))?"
    r"(?:Limit|NotSatisfied)?"
)
#: What the names of the resources begin with that a reason's word stands for.
_RESOURCES = {
    "cpu": "cpu",
    "mem": "mem",
    "memory": "mem",
    "node": "node",
    "energy": "energy",
    "billing": "billing",
    "gres": "gres/",
    "license": "license/",
    "bb": "bb/",
}
_NOUNS = {"cpu": "CPU", "node": "node", "billing": "billing unit", "gres/gpu": "GPU"}
_SUFFIXES = {"Job": "PJ", "Node": "PN", "User": "PU", "Account": "PA", "Acct": "PA", None: ""}
#: Slurm's hierarchies are a few levels deep.
_DEEPEST = 20


class Rule(NamedTuple):
    """The kind of limit that a reason names."""

    of_association: bool
    #: Its key in `scontrol show assoc_mgr`, such as GrpTRES or MaxJobsPU.
    key: str
    #: What the names of its resources begin with, for a key that lists several.
    resource: str

    @property
    def on_one_job(self) -> bool:
        return self.key.endswith(("PJ", "PN"))

    @property
    def is_budget(self) -> bool:
        """Whether ended jobs count against it too."""
        return self.key in ("GrpTRESMins", "GrpWall")


class Limit(NamedTuple):
    #: As in "account proj1".
    holder: str
    #: A TRES, or empty for a count of jobs or a wall time.
    resource: str
    allowed: float
    used: float
    #: `None` for a job without a time limit, where minutes count.
    asked: Optional[float]


def explain(subject: Subject) -> Details:
    rule = _rule(subject.reason)
    limits = list(_limits(subject, rule))
    meaning = f"a limit of {'its user or account' if rule.of_association else 'a QOS'}"
    if not limits:
        asker = subject.inquiry.runner.user
        note = (
            f"Slurm shows {asker} no such limit. PrivateData may hide it, as it does an account's."
        )
        return Details(meaning=meaning, notes=(note,))
    rivals = not rule.of_association and len({limit.holder for limit in limits}) > 1
    if rivals and subject.inquiry.overrides_partition(subject.row["QOS"]):
        limits.reverse()
    reached = [limit for limit in limits if _is_reached(rule, limit)]
    if not reached:
        note = "By these figures it fits now. The reason is that of Slurm's last look at the job."
        blockers = tuple(_sentence(rule, limit) for limit in limits[:3])
        return Details(meaning=meaning, blockers=blockers, notes=(note,))
    # Each group's limit holds by itself. Of the others, the first overrides the rest.
    if not (rule.of_association and rule.key.startswith("Grp")):
        reached = [limit for limit in reached if limit.holder == reached[0].holder]
    never = not rule.is_budget and any(_is_reached(rule, each._replace(used=0)) for each in reached)
    return Details(
        meaning=meaning,
        blockers=tuple(_sentence(rule, limit) for limit in reached),
        cause=Cause.BROKEN if never else None,
        advice=(_advice(subject, rule, reached[0], never),),
    )


def _rule(reason: str) -> Rule:
    match = REASON.match(reason)
    assert match, reason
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
    return Rule(match["holder"] == "Assoc", bound + name + suffix, _RESOURCES.get(what.lower(), ""))


def _limits(subject: Subject, rule: Rule) -> Iterator[Limit]:
    holders = _associations(subject) if rule.of_association else _qos_holders(subject, rule)
    for holder, record in holders:
        text = record.get(rule.key, "")
        entries = tres.amounts(text) if "TRES" in rule.key else {"": text}
        for resource, entry in entries.items():
            # A limit is followed by what is used of it, as in `14(12)`. `N` is no limit.
            figures = re.fullmatch(r"(\d{1,20})(?:\((\d{1,20}(?:\.\d+)?)\))?", entry, re.ASCII)
            if figures and resource.startswith(rule.resource):
                asked = _asked(subject, rule, resource)
                yield Limit(holder, resource, int(figures[1]), float(figures[2] or 0), asked)


def _associations(subject: Subject) -> Iterator[tuple[str, Record]]:
    """The user's own row, then its account's, then each parent's."""
    user, own_account = subject.job.user, subject.row["Account"]
    rows = subject.inquiry.associations(own_account, user)
    by_partition = {row.get("Partition"): row for row in rows if row.get("UserName")}
    for partition in (*subject.job.queues, ""):
        if partition in by_partition:
            where = f" and partition {partition}" if partition else ""
            yield f"user {user} in account {own_account}{where}", by_partition[partition]
            break
    account = own_account
    for _ in range(_DEEPEST):
        row = _account_row(subject.inquiry, account, user)
        if row is None:
            return
        parent = "" if account == own_account else f", a parent of its account {own_account},"
        yield f"account {account}{parent}", row
        account = bare(row.get("ParentAccount", ""))
        if not account:
            return


def _account_row(inquiry: Inquiry, account: str, user: str) -> Optional[Record]:
    rows = inquiry.associations(account, user)
    return next((row for row in rows if not row.get("UserName")), None)


def _qos_holders(subject: Subject, rule: Rule) -> Iterator[tuple[str, Record]]:
    """A partition's QOS comes before the job's own."""
    names: dict[str, str] = {}
    for partition in subject.job.queues:
        name = subject.inquiry.partition(partition).get("QoS", "N/A")
        if name != "N/A":
            names.setdefault(name, f"QOS {name} of partition {partition}")
    if own := subject.row["QOS"]:
        names.setdefault(own, f"its QOS {own}")
    for name, holder in names.items():
        qos = subject.inquiry.qos(name)
        if qos is None:
            continue
        user, account = subject.job.user, subject.row["Account"]
        if rule.key.endswith("PU"):
            yield f"{holder} for user {user}", qos.users.get(subject.row["UserID"], {})
        elif rule.key.endswith("PA"):
            yield f"{holder} for account {account}", qos.accounts.get(account, {})
        else:
            yield holder, qos.own


def _asked(subject: Subject, rule: Rule, resource: str) -> Optional[float]:
    limit = subject.job.time_limit
    minutes = None if limit is None else math.ceil(limit / 60)
    if "Jobs" in rule.key:
        return 1
    if "Wall" in rule.key:
        return minutes
    # Slurm counts memory in MiB, and writes 2048 of anything else as 2K.
    text = tres.amounts(subject.row["tres-alloc"]).get(resource, "0")
    amount = tres.size(text, bare=MIB) / MIB if resource == "mem" else tres.size(text)
    if rule.key.endswith("PN"):
        return math.ceil(amount / (subject.job.node_count or 1))
    if "Mins" in rule.key:
        return None if minutes is None else amount * minutes
    return amount


def _is_reached(rule: Rule, limit: Limit) -> bool:
    if limit.asked is None:
        return True
    if rule.key.startswith("Min"):
        return limit.asked < limit.allowed
    return limit.used + limit.asked > limit.allowed


def _sentence(rule: Rule, limit: Limit) -> str:
    def spell(amount: float) -> str:
        return _spell(rule, limit.resource, amount)

    asked = "unlimited time" if limit.asked is None else spell(limit.asked)
    allowed, key = spell(limit.allowed), rule.key
    if key.startswith("Min"):
        return f"The minimum of {limit.holder} is {allowed} ({key}); it asks for {asked}."
    if rule.on_one_job:
        each = "on each node" if key.endswith("PN") else "for one job"
        return f"The limit of {limit.holder} is {allowed} {each} ({key}); it asks for {asked}."
    if "Jobs" in key:
        use = f"{words.figure(limit.used)} in use, and it needs 1 more"
    else:
        so_far = "used so far" if rule.is_budget else "in use"
        use = f"{spell(limit.used)} {so_far}, and it asks for {asked}"
    return f"The limit of {limit.holder} is {allowed} ({key}): {use}."


def _spell(rule: Rule, resource: str, amount: float) -> str:
    if "Jobs" in rule.key:
        return words.count(amount, "submitted job" if "Submit" in rule.key else "running job")
    if "Wall" in rule.key:
        return durations.span(amount * 60)
    if "Mins" in rule.key:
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


def _advice(subject: Subject, rule: Rule, limit: Limit, never: bool) -> str:
    if rule.is_budget:
        return "Ask the administrator for more, or use another account: ended jobs count here too."
    if not never:
        left = limit.allowed - limit.used
        text = "Wait: it can start once enough of the jobs under that limit have ended."
        if left >= 1 and "TRES" in rule.key:
            text += f" Or ask for at most {_spell(rule, limit.resource, left)}."
        return text
    if limit.allowed == 0:
        return "Use another account or QOS, or ask the administrator to raise that limit."
    if "Wall" in rule.key:
        return subject.shorten_to(limit.allowed * 60)
    bound = "least" if rule.key.startswith("Min") else "most"
    amount = _spell(rule, limit.resource, limit.allowed)
    return f"Submit it anew with at {bound} {amount}, or under another account or QOS."
