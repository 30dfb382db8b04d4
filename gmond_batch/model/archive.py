"""What the archive knows of one run of a job. Shares are fractions of 1, and sizes bytes."""

from __future__ import annotations

from typing import NamedTuple, Optional

#: A card is called unused only if it was seen for this share of the run, and either for this long
#: or for long enough to count as wasted.
ENOUGH_COVERAGE = 0.8
ENOUGH_SECONDS = 600


class CardUse(NamedTuple):
    """What one of a run's cards did."""

    #: The position of the card's node among the run's hosts, sorted by name.
    node: int
    #: The card's index on its node. `None` if the run held some idle card there, but it is not
    #: known which.
    index: Optional[int]  # type: ignore[assignment]  # It hides the method of a tuple.
    #: The mean use over `seen_seconds`.
    utilization: Optional[float]
    seen_seconds: float
    #: The least time for which it was idle.
    idle_seconds: float
    memory_peak: Optional[int]
    #: Whether it may have worked. If not, it was idle for all the time that it was watched.
    used: bool


class Timeline(NamedTuple):
    """Means over equal steps from the run's start, at most 120. `None` is a step not seen."""

    step_seconds: float
    #: Each is a share: of the time of the run's cards, and of its nodes' CPUs and memory.
    gpus: tuple[Optional[float], ...] = ()
    cpus: tuple[Optional[float], ...] = ()
    memory: tuple[Optional[float], ...] = ()


class NodeUse(NamedTuple):
    """What a run's nodes did while no other job was on them, from one sample in each reading."""

    seen_seconds: float
    #: The CPUs and the memory that the nodes have. The timeline's shares are of these.
    cpus: int
    memory: Optional[int]
    #: The mean of the busy CPUs, and the most memory in use at once, over all the nodes.
    cpus_busy: float
    memory_peak: Optional[int]
    #: The positions, among the hosts sorted by name, of the nodes that never had a busy CPU.
    idle_nodes: tuple[int, ...]


class RunUse(NamedTuple):
    """One run's record in the archive."""

    started: int
    #: When the run was last seen running.
    last_seen: int
    #: How many cards it held. `cards` lacks those that could never be matched to it.
    gpus: float
    cards: tuple[CardUse, ...]
    timeline: Timeline
    #: `None` unless it was alone on its nodes for some time.
    nodes: Optional[NodeUse] = None
    #: The GPU time that counted as wasted: each time that a card idled for `idle_after` or more.
    gpu_wasted_seconds: float = 0
    #: The most of its cards that counted as wasted at one time.
    most_gpus_wasted: int = 0

    @property
    def gpu_seconds_seen(self) -> float:
        return sum(card.seen_seconds for card in self.cards)

    @property
    def gpu_utilization(self) -> Optional[float]:
        """The mean over all cards, for the time that each was seen."""
        if not self.gpu_seconds_seen:
            return None
        busy = sum((card.utilization or 0) * card.seen_seconds for card in self.cards)
        return busy / self.gpu_seconds_seen

    @property
    def gpu_idle_seconds(self) -> Optional[float]:
        """The least idle time of all its cards together.

        Waste can be proved by counting a node's cards, even where none is matched to the run.
        """
        if not self.cards and not self.gpu_wasted_seconds:
            return None
        return max(sum(card.idle_seconds for card in self.cards), self.gpu_wasted_seconds)

    def coverage(self, wall_seconds: float) -> float:
        """The share of the run's GPU time that `gpu_utilization` rests on."""
        held = self.gpus * wall_seconds
        return min(self.gpu_seconds_seen / held, 1) if held else 0

    def unused_cards(self, wall_seconds: float) -> int:
        """How many cards were never used, of those that were seen long enough to say so."""
        enough = ENOUGH_COVERAGE * wall_seconds
        if not self.gpu_wasted_seconds:
            enough = max(enough, ENOUGH_SECONDS)
        return sum(not card.used and card.seen_seconds >= enough for card in self.cards)
