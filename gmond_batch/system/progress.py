"""How a long task tells of its progress."""

from typing import Callable

#: Is told what is being done, how much of it is done, and of how much.
Progress = Callable[[str, int, int], None]


def unseen(task: str, done: int, total: int) -> None:
    """Progress that nobody watches."""
