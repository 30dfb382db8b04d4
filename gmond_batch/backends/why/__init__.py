"""Why a job waits, on any scheduler, as far as that can be proved.

A backend gathers `evidence`, and draws no conclusion. `verdict` applies the rules to it:

1. A job whose start the scheduler has planned is not broken, and no advice names a later time.
2. Nothing says that a job fits. Partial knowledge can prove only that something is short.
3. Each figure is the scheduler's own. One that cannot be read is left out.
4. A job is broken only by a `Proof`. It then has no place in line, and is not told to wait.
5. A poll gives the same cause, by calling `proofs` with the same requests and pools.
6. A command has no placeholder, and acts on all the jobs that the answer is about.
7. Jobs share an answer only if their evidence is equal.
"""
