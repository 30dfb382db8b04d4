"""Usage records of Slurm's finished jobs: the meter that reports each once, and exports.

A finished run gets an `identity`, becomes a `record`, and is written by `markup`. The `meter` keeps
the bytes in the `ledger` until `delivery` has handed them over. "Gratia's meter" is the program of
the same name that a site ran before, whose files `takeover` reads.
"""

import logging

log = logging.getLogger(__name__)

#: The `extra` of a message that the user gets however often it comes.
EVERY_TIME = {"every_time": True}
