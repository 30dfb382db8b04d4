"""What some tests need beyond the venv. Run as a script, this prints the Debian packages."""

import glob
import os
import shutil

_SYSTEM_PYTHON = "/usr/lib/python3/dist-packages"
_SYSTEM_LIBRARIES = ("bs4", "flask", "jinja2", "lxml", "prometheus_client", "rich", "waitress")

#: For each need: its Debian packages, and a program or file from each that matters.
DEBIAN = {
    "bare": ("iproute2 procps", "ip nsenter pgrep"),
    "ganglia": ("ganglia-monitor gmetad", "gmond gmetad gmetric"),
    "loader": (
        "gcc libganglia1-dev libapr1-dev libconfuse-dev libtirpc-dev python3-dev python3-venv",
        "cc /usr/include/gm_metric.h /usr/include/apr-1.0 /usr/bin/python3-config",
    ),
    "slurm": (
        "slurmctld slurmd slurm-client slurmdbd libslurm-perl munge mariadb-server",
        "slurmctld slurmd squeue slurmdbd munged mariadbd ip pgrep",
    ),
    "gridengine": (
        "gridengine-master gridengine-exec gridengine-client",
        "/usr/lib/gridengine/sge_qmaster /usr/lib/gridengine/sge_execd qhost ip",
    ),
    # tests/lab/htcondor.sh fetches the programs themselves.
    "htcondor": (
        "iproute2 procps debian-archive-keyring",
        "ip pgrep apt-get /usr/share/keyrings/debian-archive-keyring.gpg",
    ),
    "slapd": ("slapd ldap-utils glue-schema", "slapd ldapadd /etc/ldap/schema/GLUE20.schema"),
    "web": (
        "ganglia-webfrontend php-cli php-xml php-gd rrdtool chromium",
        "/usr/share/ganglia-webfrontend php rrdtool chromium",
    ),
    "apache": (
        "apache2 libapache2-mod-php javascript-common",
        "apache2 /etc/apache2/mods-available/php8.2.load",
    ),
    "deb": (
        "build-essential debhelper dh-python lintian bash-completion man-db "
        "python3-bs4 python3-lxml python3-prometheus-client python3-rich "
        "python3-flask python3-jinja2 python3-waitress",
        "dpkg-buildpackage dh dh_python3 lintian man /usr/share/bash-completion/bash_completion "
        + " ".join(f"{_SYSTEM_PYTHON}/{name}" for name in _SYSTEM_LIBRARIES),
    ),
    "rpm": ("rpm cpio python3-lxml", f"rpmbuild rpm2cpio cpio {_SYSTEM_PYTHON}/lxml"),
    "promtool": ("prometheus", "promtool"),
    "systemd": ("systemd", "systemd-analyze"),
    "faketime": ("faketime", "faketime"),
    "msmtp": ("msmtp", "msmtp"),
    "openssl": ("openssl", "openssl"),
    "git": ("git", "git"),
    "locales": ("locales", "localedef /usr/share/i18n/locales/tr_TR"),
}
NEED_ROOT = ("bare", "slurm", "gridengine", "htcondor", "ganglia", "web")
PACKAGES = " ".join(dict.fromkeys(name for names, _ in DEBIAN.values() for name in names.split()))
_PATH = f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin"


def require(*needs):
    """Skip the test unless it has all that it needs. In CI a skipped test fails."""
    import pytest

    for need in needs:
        for item in DEBIAN[need][1].split():
            if not (os.path.exists(item) or shutil.which(item, path=_PATH)):
                pytest.skip(f"needs Debian's {DEBIAN[need][0]}")
        if need in NEED_ROOT and os.geteuid() != 0:
            pytest.skip("needs root")


def python(version):
    """A Python of that version: pyenv's, one that .ci/run made, or one on PATH."""
    import pytest

    pyenv = os.environ.get("PYENV_ROOT", os.path.expanduser("~/.pyenv"))
    found = glob.glob(f"{pyenv}/versions/{version}.*/bin/python")
    found += glob.glob(os.path.expanduser(f"~/.cache/gmond-batch/python{version}/bin/python"))
    found += [path for path in [shutil.which(f"python{version}")] if path and "shims" not in path]
    return found[0] if found else pytest.skip(f"needs Python {version}")


if __name__ == "__main__":
    print(PACKAGES)
