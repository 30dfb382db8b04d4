"""The cluster as Grid Engine 8.1.9's commands print it."""

import time

from benchmarks.generated.cluster import CPUS, QUEUES, finish, hosts, plan, write
from gmond_batch.backends.gridengine.config import ACCESS_LISTS
from gmond_batch.backends.gridengine.rules import QUEUE_LIMITS

STATES = {"R": "r", "H": "hqw", "Q": "qw"}
HEAD = "<?xml version='1.0'?>\n"
COMPLEXES = """\
slots s INT <= YES YES 1 1000
h_rt h_rt TIME <= YES NO 0:0:0 0
h_vmem h_vmem MEMORY <= YES YES 0 0
"""


def gridengine(folder, jobs, nodes=2000, arrays=0):
    planned = list(plan(jobs, nodes))
    listed = list(hosts(planned, nodes))
    write(folder / "complexes", COMPLEXES, [])
    write(folder / "queue-settings", "", map(_settings, QUEUES))
    write(
        folder / "quota-rules", "{\nname all\nenabled TRUE\nlimit users {*} to slots=900\n}\n", []
    )
    for name in ("environment-names", "job-limits"):
        write(folder / name, "", [])
    write(folder / "quotas", f"{HEAD}<qquota_result/>\n", [])
    settings = (f"hostname {name}\ncomplex_values h_vmem=256G\n" for name, *_ in listed)
    write(folder / "host-config", "", settings)
    write(folder / "hosts", f"{HEAD}<qhost>\n", (_host(*host) for host in listed), "</qhost>\n")
    write(folder / "queues", f"{HEAD}<job_info>\n", map(_queue, QUEUES), "</job_info>\n")
    rows = (_job(job, not job.node and job.number >= jobs - arrays) for job in planned)
    write(folder / "jobs", f"{HEAD}<job_info><job_info>\n", rows, "</job_info></job_info>\n")
    return finish(folder, "gridengine")


def _host(name, jobs, out):
    values = {"slots": CPUS, "slots_used": sum(job.cpus for job in jobs)}
    values["state_string"] = {"offline": "d", "down": "u"}.get(out, "")
    instance = "".join(f"<queuevalue name='{k}'>{v}</queuevalue>\n" for k, v in values.items())
    load = f"<hostvalue name='load_avg'>{'-' if out == 'down' else 1}</hostvalue>"
    return f"<host name='{name}'>{load}<queue name='{QUEUES[0]}'>{instance}</queue></host>\n"


def _settings(name):
    values = dict.fromkeys(QUEUE_LIMITS, "INFINITY") | {"qtype": "BATCH", "h_rt": "72:0:0"}
    values |= dict.fromkeys(("pe_list", "complex_values", *ACCESS_LISTS), "NONE")
    return f"qname {name}\n" + "".join(f"{key} {value}\n" for key, value in values.items())


def _queue(name):
    tags = ("used", "resv", "available", "total", "temp_disabled", "manual_intervention")
    slots = "".join(f"<{tag}>0</{tag}>" for tag in tags)
    return f"<cluster_queue_summary><name>{name}</name>{slots}</cluster_queue_summary>\n"


def _job(job, is_array):
    moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(job.submitted))
    tag = "JAT_start_time" if job.node else "JB_submission_time"
    tasks = "<tasks>1-1000:1</tasks>" if is_array else ""
    # Each job has a time limit and memory of its own, as a workflow manager gives them.
    seconds, megabytes = 3600 + job.number * 7 % 200_000, 500 + job.number * 13 % 3500
    return f"""\
    <job_list state="{"running" if job.node else "pending"}">
      <JB_job_number>{job.number + 1}</JB_job_number>
      <JAT_prio>0.50000</JAT_prio>
      <JB_name>run_{job.number}</JB_name>
      <JB_owner>{job.user}</JB_owner>
      <state>{STATES[job.state]}</state>
      <{tag}>{moment}</{tag}>
      <queue_name>{f"{job.queue}@{job.node}" if job.node else ""}</queue_name>
      <slots>{job.cpus}</slots>{tasks}
      <full_job_name>run_{job.number}</full_job_name>
      <hard_request name="h_rt" resource_contribution="0.000000">{seconds}</hard_request>
      <hard_request name="h_vmem" resource_contribution="0.000000">{megabytes}M</hard_request>
      <hard_req_queue>{job.queue if job.node else QUEUES[0]}</hard_req_queue>
      <binding>NONE</binding>
    </job_list>
"""
