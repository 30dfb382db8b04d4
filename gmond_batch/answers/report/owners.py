"""Accounts and their users, against the period before."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Optional

from gmond_batch.answers.totals import Part, Reading, Row, Tally, Totals

#: How many accounts a report names, and how many users of each.
MOST_ACCOUNTS, MOST_USERS = 20, 5

_NO_USE = Row((), 0, 0, 0, None, 0, None, None, 0)


class Compared(NamedTuple):
    """A figure, and the same in the period before. `None` is unknown, or not to be compared."""

    now: Optional[float]
    before: Optional[float] = None

    @property
    def change(self) -> Optional[float]:
        """A fraction of `before`. It is infinite for what was 0 before."""
        if self.now is None or self.before is None or self.now == self.before == 0:
            return None
        return self.now / self.before - 1 if self.before else math.inf


class Owner(NamedTuple):
    """An account, a user, the total, or the sum of those that a list leaves out."""

    name: str
    jobs: int
    cpu_hours: Compared
    gpu_hours: Compared
    share_of_use: Optional[float]
    cpu_efficiency: Optional[float]
    #: For the sum of those left out, how many they are.
    others: int = 0
    users: Sequence[Owner] = ()


class Use(NamedTuple):
    """The totals of one period."""

    accounts: Totals
    users: Totals


class UseTally:
    def __init__(self) -> None:
        self._accounts, self._users = Tally(["account"]), Tally(["account", "user"])

    def add(self, part: Part) -> None:
        self._accounts.add(part)
        self._users.add(part)

    def use(self, reading: Reading) -> Use:
        return Use(self._accounts.totals(reading), self._users.totals(reading))


class Owners(NamedTuple):
    #: The most CPU hours first. They are users if no job has an account.
    listed: list[Owner]
    has_accounts: bool
    total: Owner
    #: How many users ran jobs in the period.
    active_users: int


def owners_of(use: Use, before: Optional[Use], *, cut: bool) -> Owners:
    """With `cut`, the smallest accounts and users are summed up and not named."""
    total = _owner("", use.accounts.total, before and before.accounts.total)
    active_users = len({row.names[1] for row in use.users.rows if row.jobs})

    def ranked(owners: Sequence[Owner], most: int) -> list[Owner]:
        return _ranked(owners, total, most if cut else len(owners))

    users = defaultdict[str, list[Owner]](list)
    for (account, _), user in _paired(use.users, before and before.users).items():
        users[account].append(user)
    if not any(users):
        return Owners(ranked(users[""], MOST_ACCOUNTS), False, total, active_users)
    accounts = [
        account._replace(users=ranked(users[account.name], MOST_USERS))
        for account in _paired(use.accounts, before and before.accounts).values()
    ]
    return Owners(ranked(accounts, MOST_ACCOUNTS), True, total, active_users)


def _paired(totals: Totals, before: Optional[Totals]) -> dict[tuple[str, ...], Owner]:
    """Whoever ran jobs in either period."""
    rows = {row.names: row for row in totals.rows if row.jobs}
    earlier = {row.names: row for row in before.rows if row.jobs} if before else {}
    return {
        names: _owner(names[-1], rows.get(names, _NO_USE), before and earlier.get(names, _NO_USE))
        for names in {**rows, **earlier}
    }


def _owner(name: str, row: Row, before: Optional[Row]) -> Owner:
    return Owner(
        name,
        row.jobs,
        Compared(row.cpu_hours, before and before.cpu_hours),
        Compared(row.gpu_hours, before and before.gpu_hours),
        row.share_of_use,
        row.cpu_efficiency,
    )


def _ranked(owners: Sequence[Owner], total: Owner, most: int) -> list[Owner]:
    """Name those with the largest part of the CPU hours or the GPU hours, in either period."""

    def largest_part(owner: Owner) -> float:
        pairs = zip((*owner.cpu_hours, *owner.gpu_hours), (*total.cpu_hours, *total.gpu_hours))
        return max((part / whole for part, whole in pairs if part and whole), default=0)

    def order(owner: Owner) -> tuple[float, str]:
        return -(owner.cpu_hours.now or 0), owner.name

    if len(owners) <= most + 1:
        return sorted(owners, key=order)
    by_part = sorted(owners, key=lambda owner: (-largest_part(owner), owner.name))
    return [*sorted(by_part[:most], key=order), _summed(by_part[most:])]


def _summed(owners: Sequence[Owner]) -> Owner:
    return Owner(
        name="",
        jobs=sum(owner.jobs for owner in owners),
        cpu_hours=Compared(*map(_sum, zip(*(owner.cpu_hours for owner in owners)))),
        gpu_hours=Compared(*map(_sum, zip(*(owner.gpu_hours for owner in owners)))),
        share_of_use=_sum(owner.share_of_use for owner in owners),
        cpu_efficiency=None,
        others=len(owners),
    )


def _sum(figures: Iterable[Optional[float]]) -> Optional[float]:
    """Unknown if one of the figures is."""
    total = sum(math.nan if figure is None else figure for figure in figures)
    return None if math.isnan(total) else total
