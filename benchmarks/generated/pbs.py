"""The cluster in the forms of Torque 6.1 and OpenPBS 23.06."""

import time
from collections import Counter
from pathlib import Path

from benchmarks.generated.cluster import CLOCK, CPUS, QUEUES, SERVER, finish, hosts, plan, write


def torque(folder, jobs, nodes=2000):
    """Write a recording of Torque with so many jobs, and return its folder."""
    folder, planned = Path(folder), list(plan(jobs, nodes))
    write(folder / "jobs", '<?xml version="1.0"?>\n<Data>', map(_torque_job, planned), "</Data>\n")
    write(folder / "nodes", "<Data>", map(_torque_node, hosts(planned, nodes)), "</Data>\n")
    return _finish(folder, "torque", "6.1.3", "Complete", planned)


def openpbs(folder, jobs, nodes=2000, arrays=0):
    """Write a recording of OpenPBS with so many jobs, and return its folder."""
    folder, planned = Path(folder), list(plan(jobs, nodes))
    rows = (_openpbs_job(job, not job.node and job.number >= jobs - arrays) for job in planned)
    write(folder / "jobs", "", rows)
    write(folder / "nodes", "", map(_openpbs_node, hosts(planned, nodes)))
    return _finish(folder, "openpbs", "23.06.06", "Begun", planned)


def _finish(folder, backend, version, last_state, planned):
    def counts(jobs):
        states = Counter(job.state for job in jobs)
        return (
            f"    total_jobs = {len(jobs)}\n"
            f"    state_count = Transit:0 Queued:{states['Q']} Held:{states['H']} Waiting:0 "
            f"Running:{states['R']} Exiting:0 {last_state}:0 \n"
        )

    queues = (
        f"Queue: {name}\n    queue_type = Execution\n"
        f"{counts([job for job in planned if job.queue == name])}"
        "    resources_max.walltime = 72:00:00\n    enabled = True\n    started = True\n\n"
        for name in QUEUES
    )
    write(folder / "queues", "", queues)
    about = f"{counts(planned)}    query_other_jobs = True\n    pbs_version = {version}\n\n"
    write(folder / "server", f"Server: {SERVER}\n", [about])
    return finish(folder, backend)


def _environment(job):
    home = f"/home/{job.user}"
    return (
        f"PBS_O_QUEUE={job.queue},PBS_O_HOME={home},PBS_O_LOGNAME={job.user},"
        "PBS_O_PATH=/usr/local/bin:/usr/bin:/bin,PBS_O_SHELL=/bin/bash,PBS_O_LANG=C.UTF-8,"
        f"PBS_O_WORKDIR={home}/run{job.number},PBS_O_HOST={SERVER}"
    )


def _walltime(job):
    """Each job has a time limit and memory of its own, as a workflow manager gives them."""
    minutes = 60 + job.number * 7 % 4000
    return f"{minutes // 60:02}:{minutes % 60:02}:00"


def _megabytes(job):
    return 500 + job.number * 13 % 3500


def _slots(job):
    return f"{job.slot}-{job.slot + job.cpus - 1}" if job.cpus > 1 else job.slot


def _torque_job(job):
    number, state, user, queue, cpus, submitted, node, _ = job
    path = f"{SERVER}:/home/{user}/run{number}"
    running = node and (
        "<resources_used><cput>00:10:00</cput><mem>6780kb</mem><vmem>18612kb</vmem>"
        f"<walltime>00:11:06</walltime></resources_used><exec_host>{node}/{_slots(job)}</exec_host>"
        f"<session_id>{number % 30000}</session_id><start_time>{submitted + 60}</start_time>"
        "<Walltime><Remaining>35929</Remaining></Walltime><start_count>1</start_count>"
    )
    return (
        f"<Job><Job_Id>{number}.{SERVER}</Job_Id><Job_Name>run{number}</Job_Name>"
        f"<Job_Owner>{user}@{SERVER}</Job_Owner><job_state>{state}</job_state>"
        f"<queue>{queue}</queue><server>{SERVER}</server><Checkpoint>u</Checkpoint>"
        f"<ctime>{submitted}</ctime><Error_Path>{path}.e</Error_Path>{running or ''}"
        f"<Hold_Types>{'u' if state == 'H' else 'n'}</Hold_Types><Join_Path>n</Join_Path>"
        f"<Keep_Files>n</Keep_Files><Mail_Points>n</Mail_Points><mtime>{submitted}</mtime>"
        f"<Output_Path>{path}.o</Output_Path><Priority>0</Priority><qtime>{submitted}</qtime>"
        f"<Rerunable>True</Rerunable><Resource_List><nodes>1:ppn={cpus}</nodes>"
        f"<walltime>{_walltime(job)}</walltime><mem>{_megabytes(job)}mb</mem>"
        "<nodect>1</nodect></Resource_List>"
        f"<Variable_List>{_environment(job)}</Variable_List><euser>{user}</euser>"
        f"<egroup>users</egroup><queue_type>E</queue_type><etime>{submitted}</etime>"
        f"<submit_args>-N run{number} -l nodes=1:ppn={cpus} job.sh</submit_args>"
        "<fault_tolerant>False</fault_tolerant><job_radix>0</job_radix>"
        f"<submit_host>{SERVER}</submit_host><request_version>1</request_version></Job>"
    )


def _torque_node(node):
    name, jobs, out = node
    state = out or ("job-exclusive" if sum(job.cpus for job in jobs) == CPUS else "free")
    listed = ",".join(f"{_slots(job)}/{job.number}.{SERVER}" for job in jobs)
    return (
        f"<Node><name>{name}</name><state>{state}</state><power_state>Running</power_state>"
        f"<np>{CPUS}</np><properties>compute</properties><ntype>cluster</ntype>"
        f"{listed and f'<jobs>{listed}</jobs>'}<status>opsys=linux,uname=Linux {name} x86_64,"
        "nsessions=0,nusers=0,idletime=1201,totmem=135777452kb,availmem=123727248kb,"
        f"physmem=131583152kb,ncpus={CPUS},loadave=0.16,state=free,rectime={CLOCK}</status>"
        "<mom_service_port>15002</mom_service_port></Node>"
    )


def _openpbs_job(job, is_array):
    number, state, user, queue, cpus, submitted, node, slot = job
    path, when = f"{SERVER}:/home/{user}/run{number}", time.asctime(time.gmtime(submitted))
    if node:
        where = f"({node}:ncpus={cpus}:mem={cpus << 21}kb)"
        status = (
            "    resources_used.cput = 00:10:00\n    resources_used.mem = 1256kb\n"
            f"    resources_used.walltime = 00:11:06\n    exec_host = {node}/{slot}*{cpus}\n"
            f"    exec_vnode = {where}\n    stime = {time.asctime(time.gmtime(submitted + 60))}\n"
            f"    session_id = {number % 30000}\n    comment = Job run at {when[:16]} on {where}\n"
        )
    else:
        status = "    comment = Not Running: Insufficient amount of resource: ncpus \n"
    brackets = "[]" if is_array else ""
    if is_array:
        status += "    array = True\n    array_state_count = Queued:1000 Running:0 Exiting:0\n"
    return (
        f"Job Id: {number}{brackets}.{SERVER}\n"
        f"    Job_Name = run{number}\n    Job_Owner = {user}@{SERVER}\n"
        f"    job_state = {state}\n    queue = {queue}\n    server = {SERVER}\n    Checkpoint = u\n"
        f"    ctime = {when}\n    Error_Path = {path}.e\n"
        f"    Hold_Types = {'u' if state == 'H' else 'n'}\n    Join_Path = n\n    Keep_Files = n\n"
        f"    Mail_Points = n\n    mtime = {when}\n    Output_Path = {path}.o\n    Priority = 0\n"
        f"    qtime = {when}\n    Rerunable = True\n"
        f"    Resource_List.mem = {_megabytes(job)}mb\n"
        f"    Resource_List.ncpus = {cpus}\n    Resource_List.nodect = 1\n"
        f"    Resource_List.place = free\n    Resource_List.select = 1:ncpus={cpus}\n"
        f"    Resource_List.walltime = {_walltime(job)}\n    substate = 10\n"
        f"    Variable_List = {_environment(job)}\n{status}    etime = {when}\n"
        f"    Submit_arguments = -N run{number} -l select=1:ncpus={cpus} job.sh\n"
        f"    project = _pbs_project_default\n    Submit_Host = {SERVER}\n\n"
    )


def _openpbs_node(node):
    name, jobs, out = node
    used = sum(job.cpus for job in jobs)
    listed = ", ".join(f"{j.number}.{SERVER}/{j.slot + i}" for j in jobs for i in range(j.cpus))
    lines = [
        f"Mom = {name}",
        "ntype = PBS",
        f"state = {out or ('job-busy' if used == CPUS else 'free')}",
        f"pcpus = {CPUS}",
        *([f"jobs = {listed}"] if listed else []),
        "resources_available.arch = linux",
        f"resources_available.host = {name}",
        "resources_available.mem = 128gb",
        f"resources_available.ncpus = {CPUS}",
        f"resources_available.vnode = {name}",
        f"resources_assigned.mem = {used << 21}kb",
        f"resources_assigned.ncpus = {used}",
        "resources_assigned.vmem = 0kb",
        "resv_enable = True",
        "sharing = default_shared",
    ]
    return "\n     ".join([name, *lines]) + "\n\n"
