"""Helpers that the parsers of all backends share."""
