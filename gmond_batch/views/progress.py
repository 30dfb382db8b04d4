"""Progress bars on a terminal."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

from gmond_batch.system.progress import Progress, unseen


@contextlib.contextmanager
def bars(*, printing: bool = False) -> Iterator[Progress]:
    """Show a bar for each task that takes several steps, unless we are `printing` among them."""
    if not sys.stderr.isatty() or (printing and sys.stdout.isatty()):
        yield unseen
        return
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    tasks: dict[str, rich.progress.TaskID] = {}
    with rich.progress.Progress(console=console, transient=True, redirect_stdout=False) as shown:

        def show(task: str, done: int, total: int) -> None:
            if task not in tasks and done < total:
                tasks[task] = shown.add_task(task, total=total)
            if task in tasks:
                shown.update(tasks[task], completed=done)

        yield show
