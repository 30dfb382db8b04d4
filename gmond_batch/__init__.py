"""A cluster's batch system in Ganglia."""

from gmond_batch.module import metric_cleanup, metric_handler, metric_init

__all__ = ["metric_cleanup", "metric_handler", "metric_init"]
__version__ = "1.2.0"
