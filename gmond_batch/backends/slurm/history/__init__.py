"""What Slurm remembers of its jobs.

`job` and `period` answer `Backend.history`, and `accounting` feeds the grid's meter. All three ask
through a `source`: `sacct`, the `database` and the `controller`.
"""
