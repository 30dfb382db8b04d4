"""From a Snapshot to named numbers. Names are a contract: add, never rename."""
