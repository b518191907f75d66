"""The process around `cli.main`. A command is often over in less time than Python takes to start and end."""

import contextlib
import gc
import os
import sys
from typing import NoReturn

lazy from cuda_lsp.cli.main import main

# Their imports have no side effects, and one command uses less than half of what they name.
_LAZY_IMPORTERS = ("cuda_lsp.", "elftools.", "rich.")
_EAGER_IMPORTER = "cuda_lsp.analysis.lanes"  # `report` loads it whole, and numpy with it, before it forks
_OBJECTS_PER_COLLECTION = 50_000


def _is_lazy(importer: str | None, *_: object) -> bool:
    return str(importer).startswith(_LAZY_IMPORTERS) and not str(importer).startswith(_EAGER_IMPORTER)


def run() -> NoReturn:
    os.putenv("OPENBLAS_NUM_THREADS", "1")  # numpy's idle threads would spin; os.environ stays the user's
    if not sys.argv[1:] or sys.argv[1].startswith("-"):  # the server, where no edit may wait for an import
        sys.exit(main())
    sys.set_lazy_imports_filter(_is_lazy)
    sys.set_lazy_imports("all")
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    status = main()
    with contextlib.suppress(OSError):  # `main` has told of that, unless it had a worse fault
        sys.stdout.flush()
    os._exit(status)


if __name__ == "__main__":
    run()
