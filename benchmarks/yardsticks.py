"""The commands that a Slurm poll is measured against. They never change, so figures compare."""

import os

_JOB_FIELDS = """Name JobID ArrayJobID ArrayTaskID NodeList SubmitTime EligibleTime StartTime State
    Reason Partition UserName Account TimeLimit NumCPUs NumNodes NumTasks Sockets tres-alloc
    tres-per-job tres-per-node tres-per-task tres-per-socket"""
_NODE_FIELDS = """NodeList PartitionName CPUsState StateComplete Available Memory AllocMem Gres
    GresUsed Reason"""


def plain():
    """One sinfo of 10 fields and one squeue of 23: what the most basic metrics need."""
    env = {**os.environ, "SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0", "LC_ALL": "C"}
    flags = ["--all", "--local", "--noheader", "-O"]
    return [
        (["sinfo", "--Node", *flags, _columns(_NODE_FIELDS, "@Qz7xK2pw")], env),
        (["squeue", *flags, _columns(_JOB_FIELDS, "@Qz7xK2pw")], env),
    ]


def peer():
    """What SckyzO's slurm_exporter (commit ff418af) asks for a scrape, without its own parsing."""
    by_task = _columns("JobID Account UserName Partition State NumNodes NumCPUs tres-alloc", "|")
    by_node = "NodeList AllocMem Memory CPUsState StateLong Partition Gres GresUsed"
    shares = "Account,User,RawShares,NormShares,RawUsage,NormUsage,FairShare"
    in_service = "--state=idle,allocated"
    commands = [
        # Two dumps of the jobs.
        ["squeue", "--noheader", "--all", "--array", "--Format", by_task],
        ["squeue", "--noheader", "--states=all", "--format=%P|%T|%C|%r|%u"],
        # Eight views of the nodes.
        *(["sinfo", "--noheader", f"--format={form}"] for form in ("%C", "%R,%C", "%R|%D|%T|%b")),
        ["sinfo", "--noheader", "--Node", "--format=%N|%E|%H|%T"],
        ["sinfo", "--noheader", "--Node", "--Format", _columns(by_node)],
        ["sinfo", "--noheader", "--all", "--Format", _columns("Nodes StateLong Gres GresUsed")],
        ["sinfo", "--noheader", in_service, "--Format", _columns("Nodes Partition Gres GresUsed")],
        ["scontrol", "--oneliner", "show", "nodes"],
        # The rest.
        ["scontrol", "show", "reservation"],
        ["scontrol", "--oneliner", "show", "licenses"],
        ["sshare", "--noheader", "--all", "--parsable2", f"--format={shares}"],
        ["sdiag"],
    ]
    return [(argv, None) for argv in commands]


def _columns(fields, separator=" "):
    return ",".join(f"{field}:{separator}" for field in fields.split())
