"""Reading Apache's configuration, to tell whether ganglia-web is restricted."""

from fuzz.targets import Target
from gmond_batch.setup.pages import restriction
from gmond_batch.system.text import decode

_SEED = b"""Alias /ganglia /srv/ganglia
<Directory />
  Require all denied
</Directory>
<Directory "/srv/*">  # a comment
  Require \\
    all granted
</Directory>
<VirtualHost *:80>
  <LocationMatch "^/(mon|stats)">
    Allow from 10.
  </LocationMatch>
</VirtualHost>
"""


def _judge(data):
    restriction.judge(list(restriction.parse(decode(data), "file")), "/srv/ganglia")


TARGETS = {"apache-conf": lambda: Target(_judge, [_SEED])}
