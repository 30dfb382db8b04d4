"""Helpers that any part may need: files, state, accounts, the clock, text and durations."""
