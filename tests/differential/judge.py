"""Let a real scheduler judge the answers of `why`.

A `Site` builds a cluster and a queue from a seed. `trial` records the answer for each pending job,
checks its figures, lets the queue run dry, and then runs the commands that were advised.
"""

import random
import sys
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field

import pytest


class Site(ABC):
    """A scheduler in a lab. An answer is an object of `why --format json`."""

    @abstractmethod
    def build(self, rng: random.Random) -> None:
        """Make a new site and queue, and return once the scheduler has started all that it can."""

    @abstractmethod
    def answers(self) -> dict[str, dict]:
        """Ask `why` about each job that has pending tasks. The keys are the jobs' ids."""

    @abstractmethod
    def polled_causes(self) -> dict[str, str]:
        """Each pending job's cause in a poll. Leave out those that a poll cannot prove."""

    @abstractmethod
    def free(self, resource: str, hosts: list[str]) -> float:
        """The scheduler's own figure for an entry of "shortages". Amounts may be `approx`."""

    @abstractmethod
    def run_dry(self) -> set[str]:
        """End running jobs and timed blockers until no more start. Return the ids that started."""

    @abstractmethod
    def follow(self, job: str, answer: dict) -> list[str]:
        """Run an answer's "commands". Describe each that failed, or left its blocker in place."""


@dataclass
class Score:
    right: int = 0
    cannot_tell: int = 0
    #: A line for each wrong answer.
    wrong: list[str] = field(default_factory=list)
    #: How many answers had each cause, and how many figures and commands were checked.
    seen: Counter = field(default_factory=Counter)

    def add(self, other):
        self.right += other.right
        self.cannot_tell += other.cannot_tell
        self.wrong += other.wrong
        self.seen += other.seen

    def __str__(self):
        counts = f"{self.right} right, {self.cannot_tell} cannot tell, {len(self.wrong)} wrong"
        return f"{counts}; {dict(sorted(self.seen.items()))}"


def trial(site: Site, seed: int) -> Score:
    site.build(random.Random(seed))
    answers, polled = site.answers(), site.polled_causes()
    faults = {
        job: list(_faults_now(site, answer, polled.get(job))) for job, answer in answers.items()
    }
    started = site.run_dry()
    score = Score()
    for job, answer in answers.items():
        if answer["cause"] == "broken" and job in started:
            faults[job].append("it was called broken, and started")
        if answer["passes"] and job not in started:
            faults[job].append("it was told to wait, and never started")
    for job, answer in answers.items():
        if answer["commands"] and job not in started:
            faults[job] += site.follow(job, answer)
            score.seen["commands"] += len(answer["commands"])
        score.seen[answer["cause"]] += 1
        score.seen["shortages"] += len(answer["shortages"])
        if faults[job]:
            score.wrong.append(f"seed {seed}: {'; '.join(faults[job])}\n{answer['explanation']}")
        elif answer["proved"]:
            score.right += 1
        else:
            score.cannot_tell += 1
    return score


def _faults_now(site, answer, polled_cause):
    if polled_cause not in (None, answer["cause"]):
        yield f"a poll calls it {polled_cause}"
    if answer["cause"] == "broken" and (answer["place"] or answer["start"] or answer["passes"]):
        yield "it is broken, and yet has a place or a start, or is told to wait"
    for shortage in answer["shortages"]:
        free = site.free(shortage["resource"], shortage["hosts"])
        if shortage["free"] != pytest.approx(free) or shortage["asked"] <= shortage["free"]:
            yield f"the scheduler has {free} free, against {shortage}"


def run_by_hand(site: Site, seeds) -> int:
    """Print each seed's score and the sum. Return an exit status."""
    total = Score()
    for seed in seeds:
        score = trial(site, seed)
        print(*score.wrong, f"seed {seed}: {score}", sep="\n", flush=True)
        total.add(score)
    print(f"in all: {total}", file=sys.stderr)
    return 1 if total.wrong else 0
