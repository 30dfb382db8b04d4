"""Finding out what is wrong with a set-up, and recording a poll for a report."""
