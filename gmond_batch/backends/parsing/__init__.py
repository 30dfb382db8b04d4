"""What the parsers of all backends share."""
