"""What `make deb` and `make rpm` run. None of it is installed."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
NAME = "gmond-batch"
