"""Usage records of finished jobs: the meter that reports each once, exports and totals.

A run (`backends.runs`) gets an `identity`, becomes a `record`, and is written by `markup`. The
`meter` keeps the bytes in the `ledger` until `delivery` has handed them over.
"""

import logging

log = logging.getLogger(__name__)

DAY = 86400
#: The `extra` of a message that the user gets however often it comes.
EVERY_TIME = {"every_time": True}
