"""The progress bar. It shows on a terminal only; a log gets a line for each validation."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn


def minutes_and_seconds(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))


@contextmanager
def progress_bar() -> Iterator[Callable[[float, float, float], None]]:
    """Gives a function that takes the share done, the seconds left and the loss."""
    console = Console(stderr=True)
    columns = "Training", BarColumn(), TaskProgressColumn(), TextColumn("{task.description}")
    with Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=2,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task("", total=1)

        def show(done: float, seconds_left: float, loss: float) -> None:
            text = f"{minutes_and_seconds(seconds_left)} left, loss {loss:.2f}"
            bar.update(task, completed=done, description=text)

        yield show
