"""Everything that knows Ganglia: its configuration, its wire format and its set-up."""
