"""Waste as JSON. The answers of several schedulers make one object, whose entries name theirs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gmond_batch.answers.waste.present import WasteNow
from gmond_batch.model import Job
from gmond_batch.system.durations import HOUR
from gmond_batch.views.waste.present import notes


def now_object(answers: Mapping[str, WasteNow]) -> dict[str, Any]:
    wastes = [answer.waste for answer in answers.values()]
    whole: dict[str, Any] = {"idle_after": _plain(wastes[0].idle_after)}
    for key in ("gpus_wasted", "gpus_unjudged", "cpus_wasted"):
        known = [value for waste in wastes if (value := getattr(waste, key)) is not None]
        whole[key] = _plain(sum(known)) if known else None
    for name, answer in answers.items():
        for key, entries in _lists(answer).items():
            whole.setdefault(key, []).extend({**entry, "backend": name} for entry in entries)
    whole["notes"] = [f"{name}: {note}" for name in answers for note in notes(answers[name])]
    return whole


def _lists(answer: WasteNow) -> Mapping[str, list[dict[str, Any]]]:
    def who(job: Job) -> dict[str, Any]:
        return {"id": answer.label(job), "user": job.user, "queue": ",".join(job.queues)}

    waste = answer.waste
    return {
        "jobs": [
            {
                **who(idle.job),
                "hosts": idle.hosts,
                "gpus": _plain(idle.gpus),
                "gpus_wasted": _plain(idle.gpus_wasted),
                "idle_seconds": int(idle.idle_seconds),
                "gpu_hours": _plain(idle.gpu_seconds / HOUR),
                "holds_memory": idle.holds_memory,
            }
            for idle in waste.jobs
        ],
        "shared_nodes": [
            {
                "host": node.host,
                "gpus": _plain(node.gpus),
                "gpus_wasted": _plain(node.gpus_wasted),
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
                "cpus_busy": _plain(low.cpus_busy),
                "whole_run": low.whole_run,
            }
            for low in waste.low_cpu
        ],
        "unjudged": [
            {"host": entry.host, "gpus": _plain(entry.gpus), "why": entry.doubt.value}
            for entry in waste.unjudged
        ],
    }


def _plain(value: float) -> float:
    """To three places, and a whole number without any."""
    return int(value) if value == int(value) else round(value, 3)
