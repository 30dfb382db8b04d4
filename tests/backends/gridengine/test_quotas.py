"""Which rule of a set applies to a job, and which queues admit it."""

import pytest

from gmond_batch.backends.gridengine import quotas, refusals, rules
from gmond_batch.backends.gridengine.config import ACCESS_LISTS

FACTS = {"users": "ann", "queues": "long.q", "pes": ""}


def rule_set(*limits, enabled="TRUE"):
    lines = ["{", "name set", "description NONE", f"enabled {enabled}"]
    return "\n   ".join([*lines, *(f"limit {limit}" for limit in limits), "}"]).encode()


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        (["to slots=3"], [("set/1", {})]),
        (["users bob,a* to slots=3", "users {*} to slots=1"], [("set/1", {})]),
        (
            ["users {*,!ann} to slots=3", "name rest users {*} to slots=1"],
            [("set/rest", {"users": "ann"})],
        ),
        (
            ["queues short.q to slots=3", "users ann queues {*.q} to slots=1"],
            [("set/2", {"users": "ann", "queues": "long.q"})],
        ),
        (["pes * to slots=3", "to slots=1"], [("set/2", {})]),
        (["users @staff to slots=99", "users {*} to slots=1"], []),
        (["hosts {*} to slots=99", "users {*} to slots=1"], []),
    ],
)
def test_only_a_sure_match_counts(limits, expected):
    found = quotas.applying(FACTS, quotas.rules(rule_set(*limits)))
    assert [(quota.rule.name, quota.owners) for quota in found if quota.is_sure] == expected


def cell_rules(queues=None):
    members = {"staff": {"ann"}, "guests": {"bob"}, "mixed": {"bob", "@physics"}}
    return rules.Rules(queues or {}, {}, (), 0, 0, members)


@pytest.mark.parametrize(
    ("users", "expected"),
    [("@staff", ["set/1"]), ("@guests", ["set/2"]), ("{*,!@staff}", ["set/2"]), ("@mixed", [])],
)
def test_a_rule_for_an_access_list(users, expected):
    known = quotas.rules(rule_set(f"users {users} to slots=9", "users {*} to slots=1"))
    found = quotas.applying(FACTS, known, lambda name: cell_rules().has_member(name, "ann"))
    assert [quota.rule.name for quota in found if quota.is_sure] == expected


@pytest.mark.parametrize(
    ("lists", "project", "admits"),
    [
        ({"user_lists": "guests staff"}, None, True),
        ({"user_lists": "guests"}, None, False),
        ({"user_lists": "guests,mixed"}, None, None),
        ({"user_lists": "unread"}, None, None),
        ({"user_lists": "staff", "xuser_lists": "staff"}, None, False),
        ({"user_lists": "staff", "xuser_lists": "mixed"}, None, None),
        ({"projects": "p1"}, None, None),
        ({"projects": "p1"}, "", False),
        ({"projects": "p1 p2"}, "p2", True),
        ({"xprojects": "p1"}, "", True),
        ({"xprojects": "p1"}, "p1", False),
    ],
)
def test_whether_a_queue_admits_a_job(lists, project, admits):
    settings = {**dict.fromkeys(ACCESS_LISTS, "NONE"), **lists}
    access = refusals.Lists(cell_rules({"q": settings})).access("ann", project)
    assert ("q" in access.admitted, "q" in access.refused) == (admits is True, admits is False)


def test_a_disabled_set_binds_nobody():
    assert quotas.rules(rule_set("to slots=1", enabled="FALSE")) == []


def test_a_rule_behind_one_for_some_hosts_binds_only_on_the_others():
    known = quotas.rules(rule_set("hosts n1 to slots=9", "users ann to slots=2"))
    message = 'cannot run because it exceeds limit "/////" in rule "set/2"'
    (quota,) = quotas.blamed([message], quotas.applying(FACTS, known))
    assert [each.cause.value for each in quotas.findings(quota, {}, {"slots": 4})] == ["capacity"]


def test_a_blamed_rule_has_the_use_of_its_own_host():
    known = quotas.rules(rule_set("users {*} hosts {*} to slots=4"))
    message = 'cannot run because it exceeds limit "ann////n2.example.org/" in rule "set/1"'
    listing = "".join(
        f"<qquota_rule name='set/1'><users>ann</users><hosts>{host}</hosts>"
        f"<limit resource='slots' limit='4' value='{used}'/></qquota_rule>"
        for host, used in [("n2", 3), ("n3", 1)]
    )
    in_use = quotas.uses([f"<qquota_result>{listing}</qquota_result>".encode()])
    (quota,) = quotas.blamed([message], quotas.applying(FACTS, known))
    (finding,) = quotas.findings(quota, quotas.by_rule(in_use), {"slots": 4})
    assert finding.blockers == (
        "The quota set/1 limits user ann on host n2.example.org to slots=4; in use: 3, and this "
        "job asks for 4.",
    )
