import sys

from gmond_batch.cli import main

sys.exit(main())
