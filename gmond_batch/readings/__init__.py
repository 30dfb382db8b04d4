"""The nodes' own readings, joined with the scheduler's bookings: waste, faults and the archive."""
