"""install --web: its files, and a real Apache in front of the pages or of a stand-in."""

import base64
import json
import re
import shlex
import subprocess

import pytest

from gmond_batch.setup.layout import Layout
from gmond_batch.setup.pages import apache, restriction, unit
from tests.lab import lab
from tests.lab.web import Web
from tests.support import wait_for

UNIT, SECRET = unit.PATH[1:], unit.SECRET[1:]
CONF = "etc/apache2/conf-available/gmond-batch.conf"
HOME = "/usr/share/ganglia-webfrontend"
ALIAS = f"Alias /ganglia {HOME}\n"
DEBIAN = """<Directory />
    Require all denied
</Directory>
<Directory /usr/share>
    Require all granted
</Directory>
<FilesMatch "^\\.ht">
    Require all denied
</FilesMatch>
IncludeOptional conf-enabled/*.conf
"""


def exec_start(text):
    return shlex.split(re.search("(?m)^ExecStart=(.*)", text)[1])


def test_the_unit_follows_the_collectors_settings_and_keeps_its_own(tree):
    tree.run("install", "--backend=slurm", "--top-users=3", "--listen=:9780", "--gmetad=mon")
    tree.run("install", "--web", "--web-admins=admin1,admin2")
    secret = (tree.root / SECRET).read_text()
    assert tree.run("install", "--web").endswith("Nothing changed.\n")
    assert "systemctl restart gmond-batch-web" in tree.run("install", "--refresh-rate=1m")
    text = (tree.root / UNIT).read_text()
    assert exec_start(text)[1:] == [
        *("web", "--socket", "/run/gmond-batch-web/socket", "--prefix", "/batch"),
        *("--secret-file", "${CREDENTIALS_DIRECTORY}/secret"),
        *("--backend=slurm", "--refresh-rate=1m", "--gmetad=mon", "--web-admins=admin1,admin2"),
    ]
    assert "\nUser=daemon\n" in text
    assert secret == (tree.root / SECRET).read_text()
    readable = [path for path in tree.files() if (tree.root / path).stat().st_mode & 0o077]
    assert not [path for path in readable if secret.strip().encode() in (tree.files()[path] or b"")]


def test_a_secret_that_others_could_read_is_replaced(tree):
    tree.run("install", "--web", "--backend=slurm")
    secret = (tree.root / SECRET).read_text()
    (tree.root / SECRET).chmod(0o644)
    tree.run("install", "--web")
    assert (tree.root / SECRET).read_text() != secret
    assert (tree.root / SECRET).stat().st_mode & 0o777 == 0o600


def test_the_pages_need_a_scheduler(tree):
    assert "--web --backend NAME" in tree.refusal("--web")


@pytest.mark.parametrize("flags", [[], ["--web"]])
def test_uninstall_removes_them(tree, flags):
    tree.run("install", "--web", "--backend=slurm")
    assert tree.run("uninstall", "--module") == "the module is not installed\n"
    assert "systemctl stop gmond-batch-web" in tree.run("uninstall", *flags)
    assert not [path for path in tree.files() if "gmond-batch" in path]
    assert tree.run("uninstall", "--web") == "the pages are not installed\n"


@pytest.mark.needs("systemd")
def test_systemd_accepts_the_unit(tree):
    tree.run("install", "--web", "--backend=slurm", "--env=A='b $c %d'")
    command = ["systemd-analyze", "verify", tree.root / UNIT]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, unit.NAME in done.stderr) == (0, False), done.stderr


def section(kind, place, *rules):
    return f"<{kind} {place}>\n" + "".join(f"  {rule}\n" for rule in rules) + f"</{kind}>\n"


@pytest.mark.parametrize(
    ("conf", "is_restricted"),
    [
        (ALIAS + section("Directory", f'"{HOME}"', "Allow from all", "Deny from none"), False),
        (ALIAS + section("Directory", HOME, "Require all granted", "# Require local"), False),
        (ALIAS + section("Location", "/server-status", "Require local"), False),
        (ALIAS + section("Directory", f"{HOME}/", "Require ip 10.0.0.0/8"), True),
        (ALIAS + section("directory", HOME, "deny from all", "allow from 10."), True),
        (ALIAS + section("Directory", HOME, "AuthType Basic", "Require \\\n valid-user"), True),
        (ALIAS + section("Location", "/ganglia", "Require local"), True),
        (ALIAS + section("Directory", "/usr/share/g*", "Require local"), True),
        (ALIAS + section("Directory", HOME, "Include rules.inc"), True),
        (
            ALIAS + section("VirtualHost", "*:443", section("Location", "/ganglia", "Deny from x")),
            True,
        ),
        (f"Alias /mon {HOME}\n" + section("Location", "/mon/", "Require local"), True),
        (f"Alias /mon {HOME}\n" + section("LocationMatch", "^/(a|mon)", "Require local"), True),
        (section("VirtualHost", "10.0.0.1:80", ALIAS), True),
        (ALIAS + "Include conf-enabled/ganglia.conf\n", True),
        ("", True),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_whether_ganglia_web_is_restricted(tree, conf, ending, is_restricted):
    folders = "".join(
        f"$conf['{name}'] = '/x';\n" for name in ("graphdir", "views_dir", "conf_dir")
    )
    tree.write(f"{HOME[1:]}/conf_default.php", folders)
    tree.write("etc/apache2/apache2.conf", DEBIAN)
    tree.write("etc/apache2/rules.inc", "Require host example.org\n")
    tree.write("etc/apache2/conf-enabled/ganglia.conf", conf.replace("\n", ending))
    layout = Layout("/etc/ganglia/gmond.conf", tree.root)
    assert bool(restriction.find(layout, apache.of(layout))) == is_restricted
    tree.write(f"{HOME[1:]}/.htaccess", "Require valid-user\n")
    assert restriction.find(layout, apache.of(layout))


#: It answers with the path and the headers that it was sent.
STAND_IN = """
import http.server, json, os, socketserver, sys
class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(500 if os.path.exists("/run/broken") else 200)
        self.end_headers()
        seen = {name.lower(): ",".join(self.headers.get_all(name)) for name in self.headers}
        self.wfile.write(json.dumps({"path": self.path, **seen}).encode())
server = socketserver.UnixStreamServer(sys.argv[1], Echo)
os.chmod(sys.argv[1], 0o660)
server.serve_forever()
"""
GET = """
import http.client, json, sys
path, source, headers = json.loads(sys.argv[1])
connection = http.client.HTTPConnection("127.0.0.1", source_address=(source, 0))
connection.request("GET", path, headers=headers)
reply = connection.getresponse()
print(json.dumps([reply.status, reply.read().decode()]))
"""
#: An address of the lab that Apache does not take for local.
ELSEWHERE = "192.0.2.7"
SIGN_IN = """<Location "/batch/">
    AuthType Basic
    AuthName "Batch system"
    AuthUserFile /etc/apache2/batch.htpasswd
    Require valid-user
</Location>
"""


class Server:
    """A web server on which `install --web` and its next steps have run."""

    def __init__(self, host, site):
        self.host, self.site = host, site

    def install(self, *more):
        flags = ["--web", "--demo", "--backend=slurm", *more]
        return self.host.run(self.site.command, "install", *flags).stdout

    def faults(self):
        said = self.host.run(self.site.command, "doctor", check=False).stdout
        return re.findall("(?m)^FAULT (.*)", said)

    def start_pages(self, stand_in=None):
        """Start the unit's command, or a stand-in's script, as systemd would by the unit's keys."""
        keys = dict(re.findall(r"(?m)^(\w+)=(.*)", self.host.run("cat", unit.PATH).stdout))
        user, group = keys["User"], keys["Group"]
        folder = ["-m", keys["RuntimeDirectoryMode"], f"/run/{keys['RuntimeDirectory']}"]
        self.host.run("install", "-d", "-o", user, "-g", group, *folder)
        command = ["setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups"]
        if stand_in:
            command += ["/usr/bin/python3", "-c", stand_in, unit.SOCKET]
        else:
            name, source = keys["LoadCredential"].split(":")
            self.host.run("install", "-D", "-o", user, "-m", "400", source, f"/run/keys/{name}")
            start = keys["ExecStart"].replace("${CREDENTIALS_DIRECTORY}", "/run/keys")
            command += shlex.split(start)
        self.host.spawn(*command, log=self.host.folder / "pages.log")
        wait_for(lambda: self.can("www-data", "-w", unit.SOCKET), "the socket")

    def can(self, user, *test):
        return self.host.run("test", *test, user=user, check=False).returncode == 0

    def apache(self):
        return Web(self.host, overlay=False)

    def get(self, path="/batch/", source="127.0.0.1", **headers):
        """The status, and what the pages were sent."""
        request = json.dumps([path, source, headers])
        status, body = json.loads(self.host.run("/usr/bin/python3", "-c", GET, request).stdout)
        return status, json.loads(body) if status == 200 else None


@pytest.fixture
def server(site):
    with lab("bare") as host:
        host.overlay("/etc", HOME, "/var/lib")
        host.run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")
        host.run("mkdir", "/run/lock")
        host.run("ip", "address", "add", f"{ELSEWHERE}/32", "dev", "lo")
        yield Server(host, site)


@pytest.mark.needs("web", "apache")
def test_behind_a_real_apache(server):
    host, forged = server.host, {"X-Batch-User": "root", "x-batch-secret": "guess"}
    said = server.install()
    assert "Require local" not in said
    assert [fault.split(" /")[0] for fault in server.faults()] == [
        "Apache does not serve",
        "the pages do not answer at",
    ]
    for step in re.findall("(?m)^ +(a2en.*)", said):
        host.run(*step.split())
    server.start_pages(STAND_IN)
    assert server.faults() == []
    host.run("touch", "/run/broken")
    assert server.faults() == ["the pages answer /batch/ with status 500"]
    host.run("rm", "/run/broken")
    assert not server.can("nobody", "-w", unit.SOCKET)
    for user in ("www-data", "ganglia"):
        assert not any(server.can(user, "-r", path) for path in (unit.SECRET, apache.SECRET_CONF))

    with server.apache():
        status, seen = server.get("/batch/job/7?x=1", ELSEWHERE, **forged)
        assert (status, seen["path"]) == (200, "/batch/job/7?x=1")
        assert not seen.keys() & {"x-batch-user", "x-batch-secret"}
        assert server.get("/batch")[0] == 302

    edit = ["sed", "-i", "--follow-symlinks", "s/Allow from all/Allow from 127.0.0.1/"]
    host.run(*edit, "/etc/apache2/conf-enabled/ganglia-webfrontend.conf")
    [fault] = server.faults()
    assert fault.startswith("/batch/ is open to everyone, although ganglia-web is restricted in ")
    assert "only this host may open /batch/ (Require local)" in server.install()
    with server.apache():
        assert [server.get(source=source)[0] for source in ("127.0.0.1", ELSEWHERE)] == [200, 403]

    host.run("htpasswd", "-cb", "/etc/apache2/batch.htpasswd", "user1", "word")
    host.run("tee", apache.ACCESS_CONF, input=SIGN_IN)
    with server.apache():
        assert server.get(**forged)[0] == 401
        password = "Basic " + base64.b64encode(b"user1:word").decode()
        _, seen = server.get(source=ELSEWHERE, Authorization=password, **forged)
        secret = host.run("cat", unit.SECRET).stdout.strip()
        assert (seen["x-batch-user"], seen["x-batch-secret"]) == ("user1", secret)
        assert "authorization" not in seen

    host.run(server.site.command, "uninstall", "--web")
    host.run("apache2ctl", "configtest")
    assert "batch" not in host.run("cat", f"{HOME}/templates/default/cluster_extra.tpl").stdout


@pytest.mark.needs("web", "apache")
def test_the_units_command_serves_the_pages_and_trusts_apaches_secret(server):
    host = server.host
    said = server.install(
        "--web-admins=admin1", "--ganglia-url=/mon/", "--state-dir=/var/lib/state"
    )
    for step in re.findall("(?m)^ +(a2en.*)", said):
        host.run(*step.split())
    server.start_pages()
    assert server.faults() == []
    jobs = "/batch/jobs?state=running&format=json"
    with server.apache():
        assert server.get("/batch/?format=json")[0] == 200
        assert server.get(jobs, **{"X-Batch-User": "admin1"})[0] == 403
    host.run("htpasswd", "-cb", "/etc/apache2/batch.htpasswd", "admin1", "word")
    host.run("tee", apache.ACCESS_CONF, input=SIGN_IN)
    with server.apache():
        password = "Basic " + base64.b64encode(b"admin1:word").decode()
        assert server.get(jobs, Authorization=password)[1]["jobs"]
