"""What is booked and not used."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Waste:
    """What the bookings and the hosts' own readings show together."""
