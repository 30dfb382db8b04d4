import pytest

from gmond_batch import backends
from gmond_batch.backends.parsing.records import Tally
from gmond_batch.backends.slurm import jobs, tres
from gmond_batch.backends.slurm.jobs import FIELDS
from gmond_batch.errors import CommandError, ReplyError
from gmond_batch.model import JobState, NodeState
from gmond_batch.runner import Ending, Reply
from gmond_batch.runner.recording import Recorded
from tests.backends.slurm.support import CAPTURE, RECORDED, T, job, node, poll
from tests.support import FIXTURES, cli, cli_metrics, stand_in, subset, values


@pytest.mark.parametrize("release", ["20.11.4", "24.11.5"])
def test_older_and_newer_releases(release):
    expected = {
        "poll_ok": 1,
        "poll_skipped": 0,
        "jobs_running": 7,
        "jobs_pending": 41,
        "pending_policy": 8,
        "pending_held": 33,
        "cpus_used": 15,
        "cpus_free": 133,
        "cpus_pending": 46,
        "gpus_total": 16,
        "gpus_used": 9,
        "gpus_free": 3,
        "user_user3_gpus_used": 5,
        "nodes_idle": 4,
        "nodes_busy": 5,
        "nodes_draining": 1,
        "nodes_offline": 1,
        "nodes_down": 1,
        "queue_secret_cpus_used": 3,
        "queue_debug_jobs_pending": 1,
        "queue_debug_state_open": 0,
    }
    found = cli_metrics("--replay", FIXTURES / "slurm-releases" / release, "--top-users=4")
    assert {stat: found.get(f"batch_slurm_{stat}") for stat in expected} == expected


@pytest.mark.parametrize(("release", "cloud_nodes"), [("20.11.4", 0), ("24.11.5", 3)])
def test_a_sites_set_up_on_older_and_newer_releases(release, cloud_nodes):
    snapshot = backends.poll("slurm", replay=str(FIXTURES / "slurm-sites" / release))
    expected = {
        "nodes_total": 12 + cloud_nodes,
        "cpus_used": 25,
        "cpus_unavailable": 21,
        "cpus_withheld": 32,
        "queue_gpu_gpus_used": 6,
        "gpus_pending": 5,
        "gputype_a100_gpus_pending": 2,
        "license_solver_seats_free": 0,
        "license_solver_seats_pending": 2,
        "rate_failed": 1 / 5,
    }
    assert subset(values("slurm", snapshot), expected) == expected
    assert (snapshot.errors, len(snapshot.warnings)) == ({}, 0 if cloud_nodes else 1)
    assert [job.reason for job in snapshot.ended] == ["FAILED, exit status 3"]
    assert snapshot.queue("two words").nodes == ("node002",)


def test_the_totals_are_those_of_the_truth():
    expected = {
        "jobs_running": 22,
        "jobs_pending": 69,
        "jobs_suspended": 1,
        "jobs_exiting": 1,
        # Jobs 45 to 48, 55 and 58; 24 and 57; 49, 50, 52, 53 and 59 to 62; 51, 54 and 56.
        "pending_capacity": 6,
        "pending_policy": 9,
        "pending_held": 51,
        "pending_broken": 3,
        "cpus_total": 192,
        "cpus_used": 53,
        "cpus_free": 95,
        "cpus_unavailable": 44,
        "cpus_pending": 141,
        "cpus_active": 9 * 16 + 4,
        "cpus_working": 53,
        "gpus_total": 16,
        "gpus_used": 11,
        "gpus_free": 5,
        "gpus_unavailable": 0,
        "gpus_pending": 19,
        "gpus_stranded": 0,
        "users_active": 4,
        "memory_total": 768000 << 20,
        "memory_used": (53000 + 2000) << 20,
        "nodes_total": 12,
        "nodes_idle": 0,
        "nodes_busy": 9,
        "nodes_draining": 1,
        "nodes_offline": 1,
        "nodes_down": 1,
        "wait_oldest": 1798171157 - 1798171019,
    }
    assert subset(values("slurm", poll()), expected) == expected


@pytest.mark.parametrize(
    ("subject", "running", "pending"),
    [
        ("queue_batch", (13, 39, None), (54, 119, None)),
        ("queue_debug", (2, 2, None), (10, 25, None)),
        ("queue_gpu", (6, 9, 11), (5, 12, 19)),
        ("queue_secret", (1, 3, None), (1, 1, None)),
        ("user_user1", (6, 30, 4), (4, 67, 0)),
        ("user_user2", (4, 6, 6), (57, 62, 8)),
        ("user_user3", (11, 14, 1), (7, 11, 11)),
        ("user_user4", (1, 3, 0), (1, 1, 0)),
        ("account_proj1", (10, 36, 10), (61, 129, 8)),
        ("account_proj2", (12, 17, 1), (8, 12, 11)),
    ],
)
def test_each_partition_user_and_account(subject, running, pending):
    found = values("slurm", poll(), top_users=9, top_accounts=9)
    stats = (
        "jobs_running",
        "cpus_used",
        "gpus_used",
        "jobs_pending",
        "cpus_pending",
        "gpus_pending",
    )
    assert tuple(found.get(f"{subject}_{stat}") for stat in stats) == running + pending


def test_only_the_largest_users_get_metrics():
    found = values("slurm", poll(), top_users=2)
    assert {n.split("_")[1] for n in found if n.startswith(("user_", "account_"))} == {
        "user1",
        "user2",  # By GPUs.
        "user3",
    }


def test_a_shared_node_counts_in_full_for_each_partition():
    expected = {"queue_batch_cpus_total": 112, "queue_debug_cpus_total": 32}
    expected |= {"queue_batch_cpus_free": 10 + 5 + 12, "queue_debug_cpus_free": 5 + 12}
    assert subset(values("slurm", poll()), expected) == expected


def test_odd_names_come_through_whole():
    names = {job.serial: job.name for job in poll().jobs}
    expected = {"25": "pipe|in|name", "28": " two  spaces ", "30": "line1\nline2"}
    expected |= {"32": "na\u00efve \u8a08\u7b97", "34": "tab\tunit\x1fsep", "35": "caf\ufffd"}
    assert subset(names, expected) == expected


def test_a_field_that_the_recording_lacks_is_unknown(table):
    assert "queue_batch_state_open" not in values("slurm", poll())
    found = values("slurm", poll(jobs=table(job()), nodes=table(node())))
    assert not [name for name in found if "gpus_" in name or "memory_" in name or "wait_" in name]


def test_gpus_are_counted_when_accounting_does_not_track_them():
    jobs = poll(jobs=CAPTURE / "extra-gpus-untracked.txt").jobs
    assert {job.id: job.gpus for job in jobs} == {"64": 2, "65": 4, "66": 3, "67": 6}


def test_gpus_per_socket(table):
    lists = dict.fromkeys(["tres-alloc", "tres-per-job", "tres-per-node", "tres-per-task"], "N/A")
    asked = job(NumNodes="3", Sockets="2", **lists, **{"tres-per-socket": "gres:gpu:2"})
    assert poll(jobs=table(asked)).jobs[0].gpus == 12


def test_a_strided_array_keeps_its_last_task():
    assert values("slurm", poll(jobs=CAPTURE / "extra-stride-folded.txt"))["jobs_pending"] == 31


def test_a_task_list_that_slurm_cut_is_skipped_not_miscounted():
    snapshot = poll(jobs=CAPTURE / "squeue-cut.txt")
    assert (snapshot.skipped, values("slurm", snapshot)["jobs_pending"]) == (1, 69 - 40)


@pytest.mark.parametrize(
    ("gres", "gpus"),
    [
        *[("(null)", 0), ("N/A", 0), ("gpu:0", 0), ("gpu:4", 4), ("gpu", 1), ("gpu:2080ti", 1)],
        *[("gpu:x9:2(S:0-1),gpu:y.5gb:21(IDX:0,3-5)", 23), ("gpu:(null):3(IDX:0-2)", 3)],
        *[("gres:gpu:x9:2", 2), ("gres/gpu:x9:2", 2), ("gres/gpu=3", 3), ("gres/gpu:x9=3", 3)],
        *[("gpumem:40,shard:8(0/4,0/4),mps:100", 0), ("cpu=4,gres/gpu:1", 1)],
    ],
)
def test_gres_spellings(gres, gpus):
    assert tres.gres_gpus(gres) == gpus


def test_tres_spellings():
    assert tres.tres_gpus("cpu=1,gres/gpu:a=1,gres/gpu:b=2,gres/gpumem=8G") == 3
    assert tres.memory("cpu=1,mem=62.50G") == 64000 << 20


@pytest.mark.parametrize(
    ("state", "hosts", "expected"),
    [
        ("CONFIGURING", "n1", [JobState.RUNNING]),
        ("STOPPED", "n1", [JobState.SUSPENDED]),
        ("COMPLETED", "n1", []),
        ("NOT_MET_YET", "n1", [JobState.RUNNING]),
        ("NOT_MET_YET", "", [JobState.PENDING]),
    ],
)
def test_job_states(table, state, hosts, expected):
    assert [j.state for j in poll(jobs=table(job(State=state, NodeList=hosts))).jobs] == expected


def test_a_wait_counts_from_when_the_job_became_eligible(table):
    now = int(RECORDED.clock)
    waited = job(SubmitTime=str(now - 900), EligibleTime=str(now - 60))
    released = job(SubmitTime=str(now - 900), EligibleTime="N/A", Reason="None")
    assert (
        values("slurm", poll(jobs=table(waited | {"Reason": "None"}, released)))["wait_oldest"]
        == 60
    )


def ending_well(pieces):
    yield from pieces
    return Ending(0)


def test_our_own_layout_reads_as_the_captured_one(tmp_path):
    """It takes a quicker way through the parser."""
    captured = RECORDED.replies["jobs"].notes["fields"]
    cells = (CAPTURE / "squeue.txt").read_bytes().split(T.encode())[:-1]
    rows = [dict(zip(captured, cells[i:])) for i in range(0, len(cells), len(captured))]
    rows[0]["Name"] = b"\nleading and trailing\n"
    rows = [{**row, "JobID": row["JobID"].lstrip()} for row in rows]
    for row in rows:
        row["ReqNodes"] = b"node005" if row["Name"] == b"down node" else b""
    lines = [[row.get(f, b"N/A") for f in FIELDS] for row in rows]
    data = b"".join(T.encode().join([*line, b"\n"]) for line in lines)
    ours = Recorded(tmp_path / "ours", notes={"separator": T, "fields": list(FIELDS)})
    ours.file.write_bytes(data)
    first, *others = poll().jobs
    assert poll(jobs=ours).jobs == [first._replace(name="\nleading and trailing\n"), *others]

    # Without accounting, an account is whatever its user typed.
    odd = data.replace(f"{T}proj1{T}".encode(), f"{T}\n1{T}".encode())
    for size in (50, 300, len(odd)):
        pieces = (odd[i : i + size] for i in range(0, len(odd), size))
        reply = Reply("squeue", ending_well(pieces), ours.notes)
        found = jobs.read(reply, 0, tally := Tally(""), ()).jobs
        assert (len(found), tally.skipped) == (1 + len(others), 0)
        assert {job.account for job in found} == {"\n1", "proj2"}

    ours.file.write_bytes(data.replace(T.encode(), b"", 1))
    assert (poll(jobs=ours).jobs, poll(jobs=ours).skipped) == (others, 1)
    ours.file.write_bytes(data + f"a{T}b{T}\n".encode())
    assert (len(poll(jobs=ours).jobs), poll(jobs=ours).skipped) == (1 + len(others), 1)
    ours.file.write_bytes(data[:-30])
    with pytest.raises(ReplyError, match="cut short"):
        poll(jobs=ours)


@pytest.mark.parametrize(
    ("field", "state", "expected"),
    [
        ("StateComplete", "idle+cloud+powered_down", NodeState.IDLE),
        ("StateComplete", "idle+not_responding+powering_up", NodeState.IDLE),
        ("StateComplete", "idle+maintenance+reserved", NodeState.IDLE),
        ("StateComplete", "IDLE+DYNAMIC_NORM", NodeState.IDLE),
        ("StateComplete", "idle+completing", NodeState.BUSY),
        ("StateComplete", "idle+not_responding", NodeState.DOWN),
        ("StateComplete", "down+drain", NodeState.DOWN),
        ("StateLong", "idle~", NodeState.IDLE),
        ("StateLong", "idle*", NodeState.DOWN),
        ("StateLong", "maint", NodeState.IDLE),
        ("StateLong", "drained", NodeState.OFFLINE),
    ],
)
def test_node_states(table, field, state, expected):
    assert poll(nodes=table(node(**{field: state}))).nodes[0].state is expected


def test_gpus_are_stranded_without_a_free_cpu_or_free_memory(table):
    def gpu_node(name, cpus, memory):
        sizes = {"Memory": "100", "AllocMem": memory, "Gres": "gpu:4", "GresUsed": "gpu:1"}
        return node(NodeList=name, CPUsState=cpus, **sizes)

    rows = [("a", "8/0/0/8", "10"), ("b", "1/7/0/8", "100"), ("c", "1/7/0/8", "10")]
    found = values("slurm", poll(nodes=table(*(gpu_node(*row) for row in rows))))
    assert (found["gpus_free"], found["gpus_stranded"]) == (9, 6)


def test_slurm_20_11_is_asked_again_for_the_long_state(tmp_path):
    script = r"""
        for last; do :; done
        T=$(echo "$last" | sed 's/^[^:]*:\([^,]*\),.*/\1/')
        case $last in
          *StateComplete*) echo "sinfo: error: Invalid job format specification: StateComplete" >&2
                           state= ;;
          *) state=draining ;;
        esac
        for f in n1 batch 0/0/8/8 "$state" up 100 10 '(null)' gpu:0 none root 9 n1 n1 big
        do printf %s "$f$T"; done"""
    stand_in(tmp_path, "sinfo", script)
    stand_in(tmp_path, "squeue", "")
    stand_in(tmp_path, "sdiag", "")
    stand_in(tmp_path, "scontrol", "echo 'PrivateData = none'")
    assert cli_metrics("--backend=slurm", "--path", tmp_path)["batch_slurm_nodes_draining"] == 1


def test_variables_that_filter_are_dropped(tmp_path):
    for name in ("sinfo", "squeue", "scontrol", "sdiag"):
        stand_in(tmp_path, name, f"env >> {tmp_path}/env")
    mine = {"SQUEUE_USERS": "ann", "SINFO_FORMAT": "%N", "SLURM_CLUSTERS": "a", "SLURM_CONF": "/c"}
    cli("metrics", "--backend=slurm", "--path", tmp_path, env=mine)
    seen = {line for line in (tmp_path / "env").read_text().splitlines() if line.startswith("S")}
    unmarked = {line.partition("@")[0] for line in seen}
    assert {line for line in unmarked if line.startswith(("SQ", "SI", "SL"))} == {
        *("SLURM_CONF=/c", "SLURM_TIME_FORMAT=%s", "SLURM_BITSTR_LEN=0")
    }


@pytest.mark.parametrize("field", ["Reason", "ArrayTaskID"])
def test_a_recording_without_a_field_to_count_by_is_refused(table, field):
    with pytest.raises(ReplyError, match=f"lacks the field {field}"):
        poll(jobs=table({name: text for name, text in job().items() if name != field}))


def test_one_unreadable_record_is_skipped(table):
    snapshot = poll(jobs=table(job(), job(NumCPUs="many"), job()))
    assert (len(snapshot.jobs), snapshot.skipped) == (2, 1)


def test_mostly_unreadable_records_fail_the_poll(table):
    with pytest.raises(ReplyError, match="sinfo's output is garbled"):
        poll(nodes=table(node(CPUsState="eight")))
    with pytest.raises(ReplyError, match=r"garbled.*'many' is not a count"):
        poll(jobs=table(job(), job(NumCPUs="many"), job(NumCPUs="many")))


@pytest.mark.parametrize("keep", [1, 100, 5003, -3])
def test_a_reply_cut_in_mid_record_fails_the_poll(tmp_path, keep):
    (tmp_path / "cut").write_bytes((CAPTURE / "squeue.txt").read_bytes()[:keep])
    with pytest.raises(ReplyError, match="cut short"):
        poll(jobs=tmp_path / "cut")


def test_no_nodes_beside_running_jobs_is_not_an_empty_cluster():
    with pytest.raises(ReplyError, match="lists no node"):
        poll(nodes=None)


def test_recorded_failures_fail_the_poll():
    rows = [line.split("\t") for line in (CAPTURE / "failures.tsv").read_text().splitlines()]
    rows = [row for row in rows if row[1].startswith("squeue") and "--json" not in row[1]]
    assert len(rows) == 4
    for _, _, status, _, stderr in rows:
        reply = Recorded(None, int(status), stderr, RECORDED.replies["jobs"].notes)
        with pytest.raises(CommandError) as failure:
            poll(jobs=reply)
        assert stderr[:60] in str(failure.value)
