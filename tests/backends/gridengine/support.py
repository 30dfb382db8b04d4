"""Using a live cell."""

import json


def submit(cell, user, options=""):
    """Submit a job that sleeps, and return its number."""
    job = ["-terse", "-w", "n", "-o", "/dev/null", "-j", "y", *options.split()]
    done = cell.run("/usr/lib/gridengine/qsub", *job, "-b", "y", "/bin/sleep", "3000", user=user)
    return done.stdout.strip().partition(".")[0]


def ask(cell, site, *arguments, user="ganglia"):
    """What gmond-batch prints as JSON, and on standard error."""
    options = ["--backend=gridengine", "--format=json", "--path=/usr/lib/gridengine"]
    done = cell.run(site.command, *arguments, *options, user=user, check=False)
    return json.loads(done.stdout), done.stderr
