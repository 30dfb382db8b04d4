"""A private slapd with Debian's GLUE schema, on a Unix socket, fed as a BDII feeds it."""

import contextlib
import os
import shutil
import subprocess
from urllib.parse import quote

from tests import needs
from tests.grid.glue.support import entries
from tests.lab import open_folder
from tests.support import wait_for

_SCHEMAS = ("core", "Glue-CORE", "Glue-MDS", "Glue-CE", "Glue-CESEBind", "Glue-SE", "GLUE20")
_ROOTS = """\
dn: o=grid
objectClass: organization

dn: o=glue
objectClass: organization

dn: mds-vo-name=resource,o=grid
objectClass: Mds

dn: GLUE2GroupID=resource,o=glue
objectClass: GLUE2Group

"""


@contextlib.contextmanager
def slapd(static_folder, more_schema=""):
    """A running server that holds the static LDIF."""
    needs.require("slapd")
    with open_folder() as folder:
        lines = [f"include /etc/ldap/schema/{name}.schema" for name in _SCHEMAS]
        lines += [more_schema]
        lines += ["modulepath /usr/lib/ldap", "moduleload back_mdb", "database mdb", 'suffix ""']
        lines += ["rootdn cn=test", "rootpw test", "dbnosync", f"directory {folder}", ""]
        (folder / "conf").write_text("\n".join(lines))
        directory = Directory("ldapi://" + quote(f"{folder}/socket", safe=""))
        program = shutil.which("slapd", path=f"{os.environ['PATH']}:/usr/sbin")
        server = subprocess.Popen([program, "-d", "0", "-f", folder / "conf", "-h", directory.uri])
        try:
            wait_for(lambda: directory.run("ldapwhoami").returncode == 0, "slapd")
            directory.add(_ROOTS + "".join(p.read_text() for p in static_folder.glob("*.ldif")))
            yield directory
        finally:
            server.kill()
            server.wait()


class Directory:
    def __init__(self, uri):
        self.uri = uri

    def run(self, program, *arguments, text=""):
        argv = [program, "-x", "-H", self.uri, "-D", "cn=test", "-w", "test", *arguments]
        return subprocess.run(argv, input=text, capture_output=True, encoding="utf-8", timeout=60)

    def add(self, ldif):
        # A parent's DN is shorter than its children's.
        blocks = sorted(ldif.strip().split("\n\n"), key=lambda block: block.index("\n"))
        done = self.run("ldapadd", text="\n\n".join(blocks) + "\n")
        assert done.returncode == 0, done.stderr

    def entries(self):
        """What a client sees of each CE, manager and share, by its DN line in lower case."""
        classes = ("GlueCE", "GLUE2ComputingManager", "GLUE2ComputingShare")
        wanted = "(|" + "".join(f"(objectClass={name})" for name in classes) + ")"
        found = self.run("ldapsearch", "-LLL", "-o", "ldif-wrap=no", "-b", "", wanted).stdout
        kept = (line for line in found.splitlines(True) if not line.startswith("objectClass"))
        return {dn.lower(): values for dn, values in entries("".join(kept)).items()}

    def apply(self, ldif):
        """Replace each attribute that the entry has, as a BDII does. Returns slapd's objections."""
        present, changes = self.entries(), ""
        for dn, *lines in (block.split("\n") for block in ldif.strip().split("\n\n")):
            changes += f"{dn}\nchangetype: modify\n"
            for line in lines:
                if (name := line.partition(":")[0]) in present[dn.lower()]:
                    changes += f"replace: {name}\n{line}\n-\n"
            changes += "\n"
        return self.run("ldapmodify", text=changes).stderr
