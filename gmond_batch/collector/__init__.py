"""The collector: it polls the backends, for a terminal, for the module or as a service."""
