"""The list of jobs, and the page of one."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from flask import Blueprint, Response
from werkzeug.exceptions import NotFound

from gmond_batch.answers import sifting
from gmond_batch.answers.job.report import report
from gmond_batch.answers.jobs import JobFilter, JobList, join, list_jobs
from gmond_batch.backends import Backend
from gmond_batch.errors import Error
from gmond_batch.model.explanation import Standing
from gmond_batch.model.history import History, MissingKind
from gmond_batch.views import job_data
from gmond_batch.views import jobs as jobs_view
from gmond_batch.web import arguments
from gmond_batch.web.pages.reply import reply
from gmond_batch.web.visit import Visit

blueprint = Blueprint("jobs", __name__)

#: The longest period of a list.
MOST_DAYS = 31
_ORDERS = ("-submitted", *sifting.ORDERS, *(f"-{order}" for order in sifting.ORDERS))


@blueprint.get("/jobs")
def many() -> Response:
    visit = Visit.current()
    visit.need_name()
    state, order = (
        arguments.choice("state", ("", *sifting.STATES)),
        arguments.choice("sort", _ORDERS),
    )
    name = arguments.text("name")
    answer, causes = _listed(visit, only_waiting=state in sifting.WAITING_STATES)
    jobs = sifting.sifted(answer.jobs, causes, state, name)
    if visit.outage:
        # The history may call a job running long after it has ended.
        jobs = sifting.sifted(jobs, causes, Standing.ENDED.value, "")
    page = arguments.Page(sifting.ordered(jobs, order.lstrip("-"), descending=order[0] == "-"))
    shown = replace(answer, jobs=tuple(page.rows))
    return reply(
        "jobs.html",
        lambda: {**job_data.list_object([shown]), **page.as_object()},
        answer=answer,
        page=page,
        tasks=sum(job.last.tasks for job in jobs),
        order=order,
        causes=causes,
        states=sifting.STATES,
        cells={column.heading: column.cell for column in jobs_view.columns_of(shown)},
    )


def _listed(visit: Visit, *, only_waiting: bool) -> tuple[JobList, sifting.Causes]:
    period = arguments.period(visit.now, "1d", MOST_DAYS)
    owners, queues, nodes = (
        arguments.names("owner"),
        arguments.names("queue"),
        arguments.hosts("node"),
    )

    def answer(backend: Backend) -> tuple[JobList, sifting.Causes]:
        since, until = period.ends(visit.now)
        wanted = JobFilter(since, until if period.until else None, owners, queues, nodes)
        if visit.outage and not only_waiting:
            return list_jobs(backend, wanted), sifting.Causes(())
        snapshot = sifting.narrowed(visit.snapshot(), wanted, only_waiting=only_waiting)
        if only_waiting and not snapshot.jobs_failure:
            jobs = join(snapshot, History(), wanted, backend.task_id)
        else:
            jobs = list_jobs(backend, wanted, snapshot)
        return jobs, sifting.Causes(snapshot.jobs or ())

    question = ("jobs", period, owners, queues, nodes, only_waiting)
    return visit.ask(question, answer, personal=visit.visitor.name in owners)


@blueprint.get("/job/<path:job_id>")
def one(job_id: str) -> Response:
    visit = Visit.current()
    visit.need_name()
    if not arguments.is_job_id(job_id):
        raise NotFound(f"{job_id[:60]!r} is not a job's id.")
    question, about_job = ("job", job_id), partial(report, job_id=job_id)
    ask = partial(visit.ask, question, about_job, can_spare_history=True)
    answer = ask()
    if not answer.found:
        for lack in answer.missing:
            if lack.kind is MissingKind.UNREADABLE:
                raise Error(f"Job {job_id} is not in the last poll. {lack.cause.rstrip('.')}")
        answer = ask(personal=True)
    if visit.outage and answer.state is not Standing.ENDED:
        raise Error(visit.outage)
    response = reply("job.html", lambda: job_data.report_object(answer), report=answer)
    response.status_code = 200 if answer.found else 404
    return response
