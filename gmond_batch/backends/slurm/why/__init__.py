"""Why a Slurm job waits.

`obstacles` weighs one request against a partition's rules, nodes and limits. A poll calls it
through `broken`, and a person's question through `explainer`, so that both give the same cause.
"""
