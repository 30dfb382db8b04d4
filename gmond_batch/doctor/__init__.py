"""Find out what is wrong with a set-up, and record a poll for a bug report."""
