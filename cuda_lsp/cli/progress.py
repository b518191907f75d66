"""Working through many files at once."""

import asyncio
import contextlib
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence

from rich.console import Console
from rich.progress import Progress

from cuda_lsp.workspace.workspace import Workspace


async def for_each[T, R](
    workspace: Workspace, items: Sequence[T], work: Callable[[T], Awaitable[R]]
) -> list[R]:
    """As many at once as there are jobs, with a progress bar on a terminal."""
    slots = asyncio.Semaphore(workspace.compiler.runner.jobs + 1)
    with progress_bar(len(items), "Compiling") as advance:

        async def one(item: T) -> R:
            async with slots:
                result = await work(item)
            advance()
            return result

        return await asyncio.gather(*map(one, items))


@contextlib.contextmanager
def progress_bar(total: int, title: str) -> Iterator[Callable[[], None]]:
    if total < 2 or not sys.stderr.isatty():
        yield lambda: None
        return
    with Progress(
        console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False
    ) as progress:
        task = progress.add_task(title, total=total)
        yield lambda: progress.update(task, advance=1, refresh=True)
