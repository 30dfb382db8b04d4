"""Apache's configuration for the pages, and where each kind of system keeps it."""

from __future__ import annotations

from typing import NamedTuple, Optional

from gmond_batch.setup import MARK
from gmond_batch.setup.layout import Layout
from gmond_batch.setup.pages import unit

#: The header with the secret. Apache reads it as root, and no other user can.
SECRET_CONF = "/etc/gmond-batch/web-secret.conf"
#: The site's own rules of access and sign-in. We never write it.
ACCESS_CONF = "/etc/gmond-batch/web-access.conf"
MODULES = ("headers", "proxy", "proxy_http")


class Apache(NamedTuple):
    service: str
    group: str
    main_conf: str
    conf: str
    #: The link with which Debian enables `conf`.
    link: Optional[str] = None

    @property
    def enabling(self) -> list[str]:
        """The commands that put our configuration to work."""
        steps = ["a2enmod headers proxy_http", "a2enconf gmond-batch"] if self.link else []
        return [*steps, self.reload]

    @property
    def reload(self) -> str:
        return f"systemctl reload {self.service}"


_DEBIAN = Apache(
    service="apache2",
    group="www-data",
    main_conf="/etc/apache2/apache2.conf",
    conf="/etc/apache2/conf-available/gmond-batch.conf",
    link="/etc/apache2/conf-enabled/gmond-batch.conf",
)
_RPM = Apache("httpd", "apache", "/etc/httpd/conf/httpd.conf", "/etc/httpd/conf.d/gmond-batch.conf")

# The secret is no variable from `Define`, since any .htaccess file could expand that.
_SECRET_TEMPLATE = """\
# {mark} --web. Only root may read this file.
RequestHeader set X-Batch-Secret "{secret}" "expr=-n %{{REMOTE_USER}}"
"""
_TEMPLATE = """\
# {mark} --web, which writes it anew each time.
# Put your own rules, such as a sign-in, in {access_conf}.

<IfModule mod_headers.c>
<IfModule mod_proxy_http.c>
    RedirectMatch "^{prefix}$" "{prefix}/"
    <Location "{prefix}/">
        ProxyPass "unix:{socket}|http://{name}{prefix}/" retry=0 timeout=300
        ProxyPreserveHost On

        # A name that a client sends counts for nothing, and the pages need no password.
        RequestHeader unset X-Batch-User
        RequestHeader unset X-Batch-Secret
        RequestHeader unset Authorization
        RequestHeader set X-Batch-User "expr=%{{REMOTE_USER}}" "expr=-n %{{REMOTE_USER}}"
        Include {secret_conf}
{local}    </Location>
    IncludeOptional {access_conf}
</IfModule>
</IfModule>
"""
_LOCAL = """
        # Not everyone may open ganglia-web here, and a proxied path inherits none of its rules.
        AuthMerging And
        Require local
"""


def of(layout: Layout) -> Apache:
    return _RPM if layout.uses_rpm else _DEBIAN


def text(*, only_local: bool) -> str:
    return _TEMPLATE.format(
        mark=MARK,
        name=unit.NAME,
        prefix=unit.PREFIX,
        socket=unit.SOCKET,
        secret_conf=SECRET_CONF,
        access_conf=ACCESS_CONF,
        local=_LOCAL if only_local else "",
    )


def secret_text(secret: str) -> str:
    return _SECRET_TEMPLATE.format(mark=MARK, secret=secret)
