"""Weigh a job's `require_gpus`: count the cards that meet it, by HTCondor's own evaluation."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Optional

from gmond_batch.backends.htcondor import tables
from gmond_batch.backends.htcondor.slots import Slot
from gmond_batch.backends.why.request import GPU, Host, Request, Stock
from gmond_batch.model import Job
from gmond_batch.runner import Runner

#: The resource that stands for those cards. It reads "2 suitable GPUs".
SUITABLE = f"{GPU}:suitable"


def request(plain: Request) -> Request:
    total = tuple((SUITABLE if name == GPU else name, amount) for name, amount in plain.total)
    return plain._replace(total=total)


def hosts(
    runner: Runner, job: Job, condition: str, plain: Sequence[tuple[Slot, Host]]
) -> Optional[list[tuple[Slot, Host]]]:
    """Give each host its stock of suitable cards. `None` if a live card could not be tested."""
    columns = {
        "name": "Name",
        "cards": "size(AvailableGPUs)",
        "suitable": f"countMatches({condition}, AvailableGPUs)",
    }
    # Naming `Absent` brings the slots of lost machines too.
    options = ["-constraint", 'TotalSlotGPUs > 0 && (Absent =!= true || SlotType =!= "Dynamic")']
    command = tables.status_command(f"gpus {job.serial}", options, columns)
    tested: Counter[str] = Counter()
    suitable: Counter[str] = Counter()
    uncut: dict[str, int] = {}
    with runner.start(command) as reply:
        for ad in tables.status_rows(reply):
            cards, meeting = (tables.whole_number(ad.get(key)) for key in ("cards", "suitable"))
            if "name" in ad and cards is not None and meeting is not None:
                # The dynamic slot1_2@host lists the cards that it took from slot1@host.
                parent = re.sub(r"^(slot\d+)_\d+@", r"\1@", ad["name"])
                tested[parent] += cards
                suitable[parent] += meeting
                uncut[ad["name"]] = meeting
    found = []
    for slot, host in plain:
        name = slot.ad.get("name", "")
        left = 0 if slot.claimed else uncut.get(name, 0)
        stock: Optional[Stock] = None
        if tested[name] == slot.total.gpus:
            stock = Stock(suitable[name], suitable[name] - left, left if slot.available else 0)
        elif not slot.absent:
            return None
        found.append((slot, host._replace(stocks={**host.stocks, SUITABLE: stock})))
    return found
