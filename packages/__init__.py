"""The code behind `make deb` and `make rpm`. None of it is installed."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
NAME = "gmond-batch"
