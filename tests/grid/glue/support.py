"""A grid site made of the recorded files, with stand-ins for every program."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import FIXTURES, cli, stand_in

GLUE = FIXTURES / "glue"
PLUGIN = Path(sys.executable).with_name("info-dynamic-pbs")
I32, U32, U64 = "2147483647", "4294967295", "18446744073709551615"
SERVICE = "GLUE2ServiceID=ce.example.org_CE,GLUE2GroupID=resource,o=glue"
MANAGER = f"dn: GLUE2ManagerId=ce.example.org_Manager,{SERVICE}"
CREATED = "GLUE2EntityCreationTime"

# Replies are the case's, else those in base: NAME.txt is printed, NAME.fail fails, NAME.sh is run.
_STAND_IN = """
echo "${0##*/} $*" >>"$GLUE_CALLS"
case "${0##*/} $*" in
  qstat*" -B"*) name=server ;;
  qstat*" -Q"*) name=queues ;;
  pbsnodes*) name=nodes ;;
  ssh*) shift $(($# - 2)); name=smi-$1 ;;
esac
for folder in "$GLUE_CASE" base; do
  [ -f "$folder/$name.sh" ] && exec sh "$folder/$name.sh"
  [ -f "$folder/$name.fail" ] && { cat "$folder/$name.fail" >&2; exit 1; }
  [ -f "$folder/$name.txt" ] && exec cat "$folder/$name.txt"
done
exit 1
"""


def ce(queue):
    return f"dn: GlueCEUniqueID=ce.example.org:8443/cream-pbs-{queue},mds-vo-name=resource,o=grid"


def share(queue):
    return f"dn: GLUE2ShareID={queue}_alpha,{SERVICE}"


def entries(ldif):
    """The attributes under each DN line, read without the product's help. Times are masked."""
    found = {}
    for block in filter(None, ldif.split("\n\n")):
        dn, *lines = block.split("\n")
        values = dict(line.split(": ", 1) for line in lines)
        assert dn not in found and len(values) == len(lines), block
        found[dn] = {name: "now" if name == CREATED else text for name, text in values.items()}
    return found


def recorded(case):
    return entries((GLUE / "cases" / case / "stdout.ldif").read_text())


def said(done):
    """The message of a run that was refused."""
    assert (done.returncode, done.stdout) == (2, "")
    assert len(done.stderr.splitlines()) == 1, done.stderr
    return done.stderr


class Site:
    """Runs the plugin in a copy of fixtures/glue/base, which a test may change."""

    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(GLUE / "base", folder / "base")
        (folder / "cases").symlink_to(GLUE / "cases")
        for program in ("qstat", "pbsnodes", "ssh"):
            stand_in(folder / "bin", program, _STAND_IN)
        self.write("calls", "")
        self.configure()

    def read(self, name):
        return (self.folder / name).read_text(encoding="utf-8")

    def write(self, name, content):
        (self.folder / name).write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )

    def edit(self, name, old, new):
        assert old in self.read(name)
        self.write(name, self.read(name).replace(old, new))

    def configure(self, *lines):
        self.write(
            "scheduler.conf", "\n".join(["[Main]", "bdii-configfile: base/bdii.conf", *lines])
        )

    def name_queues(self, *queues):
        """Make the static LDIF one with a CE and a share for each of these."""
        for name in ("base/ldif/static-file-CE.ldif", "base/ldif/ComputingShare.ldif"):
            first = self.read(name).split("\n\n")[0] + "\n\n"
            self.write(name, "".join(first.replace("short", queue) for queue in queues))

    @property
    def calls(self):
        return self.read("calls").splitlines()

    def _environment(self, case, extra):
        path = f"{self.folder}/bin:/usr/bin:/bin"
        return {"PATH": path, "GLUE_CASE": f"cases/{case}", "GLUE_CALLS": "calls", **extra}

    def run(self, *flags, **env):
        environment = self._environment("both", env)
        return cli("glue", *flags, "scheduler.conf", cwd=self.folder, env=environment)

    def entries(self, *flags, **env):
        done = self.run(*flags, **env)
        assert done.returncode == 0, done.stderr
        return entries(done.stdout)

    def plugin(self, *arguments, case="both"):
        """Run the installed program in an environment as bare as a BDII's."""
        return subprocess.run(
            [PLUGIN, *arguments],
            cwd=self.folder,
            env=self._environment(case, {}),
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )

    def case(self, name):
        arguments = [] if name == "no-argument" else [f"cases/{name}/scheduler.conf"]
        return self.plugin(*arguments, case=name)
