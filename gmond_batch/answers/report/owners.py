"""Rank accounts and their users by their hours, compared with the period before."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, Optional

from gmond_batch.answers.totals import Part, Reading, Row, Tally, Totals, ratio

#: How many accounts a list names, and how many users in all of them together.
MOST_ACCOUNTS, MOST_USERS = 15, 25

_NO_USE = Row((), 0, 0, 0, None, 0, None, None, 0)
_Names = tuple[str, ...]


class Owner(NamedTuple):
    """An account, a user, the total, or the sum of those that a list leaves out."""

    name: str
    #: The CPU hours or GPU hours, in this period and in the one before. `None` is unknown, and in
    #: `before` also a period that is not compared.
    hours: Optional[float]
    before: Optional[float]
    #: Its share of the total's hours.
    share: Optional[float]
    #: The part of the hours in which the CPUs or GPUs worked, where that was measured.
    efficiency: Optional[float]
    #: All its jobs, with GPUs or without.
    jobs: int
    #: For the sum of those left out, how many they are.
    others: int = 0
    users: Sequence[Owner] = ()

    @property
    def change(self) -> Optional[float]:
        """How the hours grew, as a fraction of those before. It is infinite if those were 0."""
        if self.hours is None or self.before is None or self.hours == self.before == 0:
            return None
        return self.hours / self.before - 1 if self.before else math.inf


class Ranking(NamedTuple):
    """Who held the CPUs, or the GPUs, in either period."""

    #: The most hours first. They are users if no job has an account.
    listed: list[Owner]
    has_accounts: bool
    total: Owner


class Use(NamedTuple):
    """The totals of one period."""

    accounts: Totals
    users: Totals

    @property
    def active_users(self) -> int:
        return len({row.names[1] for row in self.users.rows if row.jobs})


class UseTally:
    def __init__(self) -> None:
        self._accounts, self._users = Tally(["account"]), Tally(["account", "user"])

    def add(self, part: Part) -> None:
        self._accounts.add(part)
        self._users.add(part)

    def use(self, reading: Reading) -> Use:
        return Use(self._accounts.totals(reading), self._users.totals(reading))


def ranking(use: Use, before: Optional[Use], *, of_gpus: bool, cut: bool) -> Ranking:
    """Rank by CPU hours or GPU hours. With `cut`, the smallest owners are summed, not named."""

    def hours_of(row: Row) -> Optional[float]:
        return row.gpu_hours if of_gpus else row.cpu_hours

    # A total has no share of use if jobs are hidden, and then a share of its hours would mislead.
    whole = None if use.accounts.total.share_of_use is None else hours_of(use.accounts.total)

    def owner(name: str, row: Row, earlier: Optional[Row]) -> Owner:
        hours = hours_of(row)
        share = None if hours is None else ratio(hours, whole or 0)
        efficiency = row.gpu_utilization if of_gpus else row.cpu_efficiency
        return Owner(name, hours, earlier and hours_of(earlier), share, efficiency, row.jobs)

    def rows_with_use(totals: Totals) -> dict[_Names, Row]:
        rows = (row for row in totals.rows if row.jobs)
        return {row.names: row for row in rows if not of_gpus or row.gpu_hours != 0}

    def holders(totals: Totals, earlier: Optional[Totals]) -> dict[_Names, Owner]:
        now, then = rows_with_use(totals), rows_with_use(earlier) if earlier else {}
        return {
            names: owner(names[-1], now.get(names, _NO_USE), earlier and then.get(names, _NO_USE))
            for names in {**now, **then}
        }

    accounts = holders(use.accounts, before and before.accounts)
    users = holders(use.users, before and before.users)
    named = {*accounts, *users}
    if cut:
        named = _largest(accounts, MOST_ACCOUNTS) | _largest(users, MOST_USERS)
    members = defaultdict[str, dict[_Names, Owner]](dict)
    for names, user in users.items():
        members[names[0]][names] = user
    total = owner("", use.accounts.total, before and before.accounts.total)
    if not any(account_name for account_name in members):
        return Ranking(_listed(users, named), False, total)
    for names, account in accounts.items():
        accounts[names] = account._replace(users=_listed(members[account.name], named))
    return Ranking(_listed(accounts, named), True, total)


def _largest(owners: dict[_Names, Owner], count: int) -> set[_Names]:
    """Return the names of the `count` owners with the most hours in either period."""

    def order(names: _Names) -> tuple[float, _Names]:
        return -max(owners[names].hours or 0, owners[names].before or 0), names

    return set(sorted(owners, key=order)[:count])


def _listed(owners: dict[_Names, Owner], named: Collection[_Names]) -> list[Owner]:
    """Sort the owners by hours. Those not `named` come last as one sum, if there are several."""
    rest = {names: owner for names, owner in owners.items() if names not in named}
    if len(rest) == 1:
        rest = {}
    shown = [owner for names, owner in owners.items() if names not in rest]
    shown.sort(key=lambda owner: (-(owner.hours or 0), owner.name))
    return [*shown, _summed(rest.values())] if rest else shown


def _summed(owners: Collection[Owner]) -> Owner:
    return Owner(
        name="",
        hours=_sum(owner.hours for owner in owners),
        before=_sum(owner.before for owner in owners),
        share=_sum(owner.share for owner in owners),
        efficiency=None,
        jobs=sum(owner.jobs for owner in owners),
        others=len(owners),
    )


def _sum(figures: Iterable[Optional[float]]) -> Optional[float]:
    """Add up figures. The sum is unknown if one of them is."""
    total = sum(math.nan if figure is None else figure for figure in figures)
    return None if math.isnan(total) else total
