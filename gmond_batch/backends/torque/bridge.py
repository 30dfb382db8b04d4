"""Print what pbs_python's PBSQuery knows: `python bridge.py PART[,PART...] [SERVER]`.

This runs under the site's own interpreter, often Python 2.7, so it imports nothing of ours. It
prints a line of JSON for each record, `[part, name, attributes]`, and `[part]` after each part.
"""

import json
import re
import sys

MYPY = False
if MYPY:
    from typing import Any, Dict, List, Optional, Sequence

#: All that is ever printed of a job, which leaves out its environment and command line.
JOB_ATTRIBUTES = (
    "Account_Name",
    "Execution_Time",
    "Hold_Types",
    "Job_Name",
    "Job_Owner",
    "Resource_List",
    "comment",
    "comp_time",
    "ctime",
    "depend",
    "egroup",
    "etime",
    "exec_gpus",
    "exec_host",
    "exit_status",
    "job_state",
    "mtime",
    "qtime",
    "queue",
    "req_information",
    "request_version",
    "resources_used",
    "start_time",
)
NODE_ATTRIBUTES = (
    "gpu_status",
    "gpus",
    "jobs",
    "note",
    "np",
    "power_state",
    "properties",
    "state",
    "status",
)
#: The error of a server that has no nodes. pbs_python can give it another error's text.
NO_NODES = 15066
#: For each part, PBSQuery's method and the attributes to print, if not all.
PARTS = {
    "nodes": ("getnodes", NODE_ATTRIBUTES),
    "queues": ("getqueues", None),
    "jobs": ("getjobs", JOB_ATTRIBUTES),
    "server": ("get_serverinfo", None),
}


def text(value):
    # type: (Any) -> str
    """Torque's strings are any bytes. PBSQuery's new structure splits them at commas."""
    if isinstance(value, list):
        return ",".join(text(item) for item in value)
    if not isinstance(value, bytes):
        value = value.encode("utf-8", "surrogateescape")
    return value.decode("utf-8", "replace")  # type: ignore[no-any-return]


def flat(record, wanted):
    # type: (Any, Optional[Sequence[str]]) -> Dict[str, str]
    """A record's attributes under dotted names, from either of PBSQuery's structures."""
    values = {}
    for key, value in record.items():
        if wanted and key.partition(".")[0] not in wanted:
            continue
        if hasattr(value, "items"):
            for inner, item in value.items():
                values[text(key) + "." + text(inner)] = text(item).strip()
        else:
            values[text(key)] = text(value).strip()
    return values


def in_order(name):
    # type: (str) -> List[Any]
    """PBSQuery loses the server's order. This puts job 9 before job 10."""
    return [(len(part), part) if part.isdigit() else (0, part) for part in re.split(r"(\d+)", name)]


def report(parts, server):
    # type: (Sequence[str], Sequence[str]) -> Optional[str]
    """Print the parts, and return what went wrong, if anything."""
    import pbs
    import PBSQuery

    query = PBSQuery.PBSQuery(*server)
    if hasattr(query, "old_data_structure"):
        query.old_data_structure()
    for part in parts:
        method, wanted = PARTS[part]
        found = getattr(query, method)()
        # A server that is lost in mid-call looks empty. Only this tells.
        number, message = pbs.error()
        has_no_nodes = part == "nodes" and (number == NO_NODES or "no node list" in message)
        if number and not has_no_nodes:
            return "%s failed: %s (%d)" % (method, message, number)
        for name in sorted(found.keys(), key=in_order):
            print(json.dumps([part, text(name), flat(found[name], wanted)], sort_keys=True))
        print(json.dumps([part]))
    return None


def main(arguments):
    # type: (Sequence[str]) -> Optional[str]
    try:
        return report(arguments[0].split(","), arguments[1:])
    except (ImportError, SyntaxError) as error:
        return "Python %d.%d cannot import pbs_python: %s" % (sys.version_info[:2] + (error,))
    except Exception as error:
        # Any other exception's words could quote a job's environment.
        name = type(error).__name__
        return str(error).strip() if name == "PBSError" else "PBSQuery raised " + name


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
