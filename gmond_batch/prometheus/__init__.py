"""Everything that knows Prometheus: its text format, and the Grafana dashboard."""
