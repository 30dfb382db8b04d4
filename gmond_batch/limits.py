"""Limits on input. Each lies well above what real sites have."""

MIB = 1 << 20

#: A job list, which is parsed as it arrives and never held whole.
STREAM_BYTES = 2048 * MIB
#: The memory that parsing a job list may take.
PARSED_BYTES = 768 * MIB
#: Any other reply.
REPLY_BYTES = 128 * MIB
#: One job, node or queue within a reply.
RECORD_BYTES = 8 * MIB
#: Jobs or nodes in one reply.
RECORDS = 1_000_000
QUEUES = 5_000
#: Names that one host list or slot list may expand to.
HOSTS = 200_000
#: A file that a person edits.
CONFIG_BYTES = 16 * MIB
#: Includes within includes in gmond.conf.
INCLUDE_DEPTH = 10
INCLUDED_FILES = 10_000
