"""Waste on a screen, as JSON and in a mail."""
