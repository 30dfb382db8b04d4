"""How a long task tells of its progress."""

from typing import Callable

#: A function that takes the name of a task, how much of it is done, and how much there is in all.
Progress = Callable[[str, int, int], None]


def unseen(task: str, done: int, total: int) -> None:
    """Ignore progress. This is the default where nobody watches."""
