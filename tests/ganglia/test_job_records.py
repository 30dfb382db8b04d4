"""More than 1,000 real Slurm jobs, through real gmond and gmetad."""

from urllib.parse import unquote

from tests.ganglia.test_jobs import JOB, records
from tests.lab import lab
from tests.lab.ganglia import Gmetad, Gmond
from tests.support import wait_for

NAMES = ["R&D <b>", 'it\'s "quoted"', "a=b c;d", "\x1b[31m\x01\n", "\u8a08\u7b97", "x" * 1000]


def test_every_job_arrives_and_an_ended_one_goes(site):
    with lab("slurm") as slurm:
        odd = {}
        for name in NAMES:
            job = ["--parsable", "-J", name, "-N2", "-n6", "-t90", "-D", slurm.home / "home"]
            done = slurm.run("sbatch", *job, "--wrap", "sleep 3000", user="user4")
            odd[done.stdout.strip()] = name
        slurm.control("load", 1100)
        wait_for(lambda: not slurm.run("squeue", "-hu", "user4", "-tPD").stdout, "jobs to start")
        listed = slurm.run("squeue", "-aho", "%i %t %u %P").stdout.splitlines()
        expected = {id: rest for id, *rest in map(str.split, listed)}
        assert len(expected) == 1106

        params = {"backend": "slurm", "job_metrics": "monarch", "refresh_rate": 4}
        with Gmond(slurm).add_module(site, **params).start() as gmond, Gmetad(gmond) as gmetad:
            gmetad.start()

            def whole_poll():
                values = gmetad.values()
                reported = [job["reported"] for job in records(values).values()]
                return reported == [values.get("zplugin_monarch_heartbeat")] * 1106 and values

            values = wait_for(whole_poll, "all jobs of one poll", 120)
            jobs = records(values)
            assert {
                id: [job["status"], job["owner"], job["queue"]] for id, job in jobs.items()
            } == {
                id: [{"PD": "Q"}.get(state, state), *rest]
                for id, (state, *rest) in expected.items()
            }
            assert values["zplugin_monarch_rj"] + values["zplugin_monarch_qj"] == 1106
            for id, name in odd.items():
                packed = slurm.run("squeue", "-hj", id, "-o%N").stdout.strip()
                hosts = slurm.run("scontrol", "show", "hostnames", packed).stdout.split()
                assert unquote(jobs[id]["name"]) == name[:100]
                assert jobs[id]["nodes"].split(";") == hosts
                assert (jobs[id]["ppn"], jobs[id]["requested_time"]) == ("3", "01:30:00")

            slurm.run("scancel", "--user=user4")
            slurm.run("scancel", "--user=user1", "--state=PENDING")
            left = {
                id for id, job in expected.items() if id not in odd and job[:2] != ["PD", "user1"]
            }
            wait_for(lambda: set(records(gmetad.values())) == left, "ended jobs to expire", 120)
            assert gmetad.values()["batch_slurm_poll_ok"] == 1
            assert not list(gmetad.rrds.rglob(f"{JOB}*"))
