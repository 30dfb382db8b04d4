"""The archive: what each run's cards and nodes did, kept after the scheduler has forgotten."""
