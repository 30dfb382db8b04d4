"""Waste as JSON. The answers of several schedulers make one object, whose entries name theirs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gmond_batch.answers.waste.past import Held, Unused, WasteSince
from gmond_batch.answers.waste.present import WasteNow
from gmond_batch.model import Job
from gmond_batch.system.durations import HOUR
from gmond_batch.views.waste.past import not_seen
from gmond_batch.views.waste.present import notes


def now_object(answers: Mapping[str, WasteNow]) -> dict[str, Any]:
    """Return the object of `waste`."""
    wastes = [answer.waste for answer in answers.values()]
    whole: dict[str, Any] = {"idle_after": _rounded(wastes[0].idle_after)}
    for key in ("gpus_wasted", "gpus_unjudged", "cpus_wasted"):
        known = [value for waste in wastes if (value := getattr(waste, key)) is not None]
        whole[key] = _rounded(sum(known)) if known else None
    for name, answer in answers.items():
        for key, entries in _lists(answer).items():
            whole.setdefault(key, []).extend({**entry, "backend": name} for entry in entries)
    whole["notes"] = [f"{name}: {note}" for name in answers for note in notes(answers[name])]
    return whole


def since_object(answers: Mapping[str, WasteSince]) -> dict[str, Any]:
    """Return the object of `waste --since`, unrounded. A user has an entry for each scheduler."""
    users = [(name, user) for name, answer in answers.items() for user in answer.users]
    users.sort(key=lambda entry: entry[1].unused.rank)
    return {
        "since": min(answer.since for answer in answers.values()),
        "until": max(answer.until for answer in answers.values()),
        "complete": all(answer.complete for answer in answers.values()),
        "users": [
            {
                "name": user.name,
                **_figures(user.unused, user.held),
                "jobs": [
                    {"id": run.id, "started": run.started, **_figures(run.unused, run.held)}
                    for run in user.worst
                ],
                "backend": name,
            }
            for name, user in users
        ],
        "notes": [f"{name}: {note}" for name in answers for note in not_seen(answers[name])],
    }


def _figures(unused: Unused, held: Held) -> dict[str, Any]:
    figures = {}
    for key, figure in unused._asdict().items():
        figures[key] = figure
        figures[f"{key}_held"] = getattr(held, key)
        figures[f"{key}_unseen"] = getattr(held, f"{key}_unseen")
    return figures


def _lists(answer: WasteNow) -> Mapping[str, list[dict[str, Any]]]:
    def who(job: Job) -> dict[str, Any]:
        return {"id": answer.label(job), "user": job.user, "queue": ",".join(job.queues)}

    waste = answer.waste
    return {
        "jobs": [
            {
                **who(idle.job),
                "hosts": idle.hosts,
                "gpus": _rounded(idle.gpus),
                "gpus_wasted": _rounded(idle.gpus_wasted),
                "idle_seconds": int(idle.idle_seconds),
                "gpu_hours": _rounded(idle.gpu_seconds / HOUR),
                "holds_memory": idle.holds_memory,
            }
            for idle in waste.jobs
        ],
        "shared_nodes": [
            {
                "host": node.host,
                "gpus": _rounded(node.gpus),
                "gpus_wasted": _rounded(node.gpus_wasted),
                "idle_seconds": int(node.idle_seconds),
                "candidates": [who(job) for job in node.jobs],
                "why": node.why,
            }
            for node in waste.shared
        ],
        "low_cpu_jobs": [
            {
                **who(low.job),
                "hosts": low.hosts,
                "cpus": low.job.cpus,
                "cpus_busy": _rounded(low.cpus_busy),
                "whole_run": low.whole_run,
            }
            for low in waste.low_cpu
        ],
        "unjudged": [
            {"host": entry.host, "gpus": _rounded(entry.gpus), "why": entry.doubt.value}
            for entry in waste.unjudged
        ],
    }


def _rounded(value: float) -> float:
    """Round to three places, and give a whole number as an `int`."""
    return int(value) if value == int(value) else round(value, 3)
