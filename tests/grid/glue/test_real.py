"""Real schedulers, asked by an ordinary user, and a real LDAP server."""

import re
import shlex
import textwrap

import pytest

from tests.grid.glue import sites
from tests.grid.glue.slapd import slapd
from tests.grid.glue.support import MANAGER, Site, ce, entries, recorded, said, share
from tests.lab import lab
from tests.support import ROOT, stand_in


def without_accelerators(found):
    """Debian's schema lacks them."""
    return {
        dn.lower(): {name: text for name, text in values.items() if "Accelerator" not in name}
        for dn, values in found.items()
    }


def assert_served(grid, ldif):
    with slapd(grid.folder / "base/ldif") as directory:
        assert directory.apply(ldif) == ""
        served = directory.entries()
    published = without_accelerators(entries(ldif))
    assert published.keys() == served.keys()
    for dn, values in published.items():
        assert values.items() <= served[dn].items()


def in_lab(running, backend, programs):
    """A site whose scheduler's clients run as user1, as a BDII's do not run as root."""
    grid = Site(running.folder)
    grid.configure("enable_glue_2_1: true", "[LRMS]", f"backend: {backend}")
    for program in programs:
        argv = running.argv(program, user="user1")
        stand_in(grid.folder / "bin", program, f'exec {shlex.join(argv)} "$@"')
    return grid


def test_torque_into_slapd(grid):
    ldif = grid.case("gpu").stdout
    assert entries(ldif) == recorded("gpu")
    assert_served(grid, ldif)


def test_the_manuals_steps_show_the_gpu_slots(grid):
    steps = (ROOT / "docs/glue.rst").read_text().partition("\n1. ")[2]
    schema, manager, shares = map(textwrap.dedent, re.findall(r"::\n\n((?:    .*\n)+)", steps))
    for name, lines in (("Manager", manager), ("Share", shares)):
        last = f"objectClass: GLUE2Computing{name}\n"
        grid.edit(f"base/ldif/Computing{name}.ldif", last, last + lines)
    with slapd(grid.folder / "base/ldif", schema) as directory:
        assert directory.apply(grid.case("gpu").stdout) == ""
        served = directory.entries()
    for dn in (MANAGER, share("short")):
        assert recorded("gpu")[dn].items() <= served[dn.lower()].items()


def test_odd_version_into_slapd(grid):
    grid.edit("base/server.txt", "6.1.3", "<6.1\xe9\x1b dn: o=grid")
    assert_served(grid, grid.run().stdout)


def test_slapd_refuses_a_bad_value(grid):
    ldif = grid.run().stdout.replace("FreeCPUs: 19", "FreeCPUs: 8.5")
    with slapd(grid.folder / "base/ldif") as directory:
        assert "Invalid syntax" in directory.apply(ldif)


@pytest.mark.needs("slapd")
def test_slurm_into_slapd():
    with lab("slurm") as running:
        running.run("sh", "-ec", sites.SLURM)
        # No static entry names this one at first.
        running.run("scontrol", "create", "PartitionName=two words", "Nodes=node002", "MaxTime=5")
        grid = in_lab(running, "slurm", ("sinfo", "scontrol"))
        grid.name_queues(*sites.SLURM_QUEUES)
        done = grid.plugin("scheduler.conf")
        assert done.returncode == 0, done.stderr
        sites.check(entries(done.stdout), sites.SLURM_QUEUES)
        assert_served(grid, done.stdout)

        grid.edit("base/ldif/static-file-CE.ldif", "batch", "two words")
        found = grid.entries()
        assert found[ce("two words")]["GlueCEPolicyMaxObtainableWallClockTime"] == "5"
        assert found[ce("two words")]["GlueCEInfoTotalCPUs"] == "16"

        with running.frozen("slurmctld"):
            assert "did not finish" in said(grid.run("--timeout", "1"))


@pytest.mark.needs("slapd")
def test_gridengine_into_slapd():
    with lab("gridengine", 3) as running:
        running.run("sh", "-ec", sites.GRIDENGINE, cwd=running.folder)
        grid = in_lab(running, "gridengine", ("qstat", "qhost", "qconf"))
        grid.name_queues(*sites.GRIDENGINE_QUEUES)
        done = grid.plugin("scheduler.conf")
        assert done.returncode == 0, done.stderr
        sites.check(entries(done.stdout), sites.GRIDENGINE_QUEUES)
        assert_served(grid, done.stdout)
