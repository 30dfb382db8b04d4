"""Which rule of a set applies to a job."""

import pytest

from gmond_batch.backends.gridengine import quotas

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


def test_a_disabled_set_binds_nobody():
    assert quotas.rules(rule_set("to slots=1", enabled="FALSE")) == []


def test_a_blamed_rule_has_the_use_of_its_own_host():
    rules = quotas.rules(rule_set("users {*} hosts {*} to slots=4"))
    message = 'cannot run because it exceeds limit "ann////n2.example.org/" in rule "set/1"'
    listing = "".join(
        f"<qquota_rule name='set/1'><users>ann</users><hosts>{host}</hosts>"
        f"<limit resource='slots' limit='4' value='{used}'/></qquota_rule>"
        for host, used in [("n2", 3), ("n3", 1)]
    )
    in_use = quotas.uses([f"<qquota_result>{listing}</qquota_result>".encode()])
    (quota,) = quotas.blamed([message], quotas.applying(FACTS, rules))
    (finding,) = quotas.findings(quota, quotas.by_rule(in_use), {"slots": 4})
    assert finding.blockers == (
        "The quota set/1 limits user ann on host n2.example.org to slots=4; in use: 3, and this "
        "job asks for 4.",
    )
