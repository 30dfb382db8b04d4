"""The mail that tells a user of their idle GPUs."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

from gmond_batch.answers.waste.notices import Notice
from gmond_batch.answers.waste.present import WasteNow
from gmond_batch.model.waste import IdleJob
from gmond_batch.system.durations import HOUR, span
from gmond_batch.system.text import printable
from gmond_batch.system.words import count, figure, listed

_MOST_JOBS = 10
_LONGEST_NAME = 60
_WIDTH = 72


def subject(answer: WasteNow, notice: Notice) -> str:
    if len(notice.jobs) > 1:
        return f"{len(notice.jobs):,} of your jobs hold idle GPUs"
    (idle,) = notice.jobs
    job_id = printable(answer.label(idle.job))
    return f"Your job {job_id} holds {count(idle.gpus_wasted, 'idle GPU')}"


def body(answer: WasteNow, notice: Notice) -> str:
    paragraphs = [
        f"Hello {notice.user},",
        "Some GPUs that you have booked are idle, and nobody else can use them:",
        *(_job(answer, idle) for idle in notice.jobs[:_MOST_JOBS]),
    ]
    if more := len(notice.jobs[_MOST_JOBS:]):
        paragraphs.append(f"The same holds for {count(more, 'more job')}.")
    paragraphs += _advice(notice)
    filled = (textwrap.fill(printable(text), _WIDTH, break_on_hyphens=False) for text in paragraphs)
    return "\n\n".join(filled) + "\n"


def _job(answer: WasteNow, idle: IdleJob) -> str:
    name = f' ("{idle.job.name[:_LONGEST_NAME]}")' if idle.job.name else ""
    hours = round(idle.gpu_seconds / HOUR, 1)
    total = f", which makes {count(hours, 'GPU-hour')} so far" if hours else ""
    return (
        f"Job {answer.label(idle.job)}{name} on {listed(idle.hosts)}: {figure(idle.gpus_wasted)} "
        f"of {count(idle.gpus, 'GPU')} idle for {span(idle.idle_seconds)} or more{total}."
    )


def _advice(notice: Notice) -> Iterator[str]:
    advice = ["If a job has finished its work or is stuck, please cancel it."]
    if any(idle.holds_memory for idle in notice.jobs):
        advice.append("A program still holds GPU memory, as after a hang or in an open notebook.")
    advice.append("If it needs fewer GPUs than it has, please ask for fewer next time.")
    yield " ".join(advice)
    yield "To see the figures again, run: gmond-batch waste --me"
    yield "Nothing has been cancelled, and no job is mentioned twice. Thank you."
