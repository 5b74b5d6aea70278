"""The command line: exit status, errors and warnings. The commands are in `commands`."""

import errno
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress

from dicast._utils.errors import DicastWarning, InputError
from dicast.cli.text import warn

DONE, FAILED, BAD_INPUT, NOT_SHOWN = 0, 1, 2, 3


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError):
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr, flush=True)
        # A thread may be inside the compiler, which an orderly exit would wait for or crash in.
        os._exit(FAILED)
    except BrokenPipeError:
        os._exit(FAILED)
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Carry out a command, and return its exit status."""
    from cyclopts import CycloptsError

    from dicast.cli.commands import app

    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        return _fail(f"{error}\nSee dicast --help.", BAD_INPUT)
    except InputError as error:  # from options that contradict each other
        return _fail(str(error), BAD_INPUT)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", DicastWarning)
            warnings.showwarning = warn
            outcome = command(*bound.args, **bound.kwargs)
    except InputError as error:
        return _fail(str(error), BAD_INPUT)
    except BrokenPipeError:
        raise
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        fix = " Make room, or choose another --out. Earlier results are untouched." * full
        return _fail(f"{error}.{fix}", FAILED)
    except MemoryError:
        return _fail("Out of memory. Try fewer --threads, or --model majority.", FAILED)
    return NOT_SHOWN if outcome is False else DONE


def _fail(message: str, status: int) -> int:
    print(f"error: {message}", file=sys.stderr)
    return status
