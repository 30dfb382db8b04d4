"""A cluster's batch system in Ganglia."""

__version__ = "1.0.0"
