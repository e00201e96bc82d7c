"""The `benchgrid` command: argument parsing and printing only."""

import contextlib
import gc
import os
import sys

from benchgrid.cancel import interrupt_on_termination
from benchgrid.errors import BenchgridError, Exit, NothingToDoError


def main() -> None:
    """Runs the command that the arguments name, and ends the process with its exit code."""
    gc.set_threshold(100_000)  # At the default, a tenth of the start-up goes on looking for garbage.
    interrupt_on_termination()
    try:
        code = _dispatch(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        code = Exit.INTERRUPTED
    except OSError as error:
        # A broken pipe only means that the reader has gone, as `head` does.
        if not isinstance(error, BrokenPipeError):
            print(f"error: cannot write to standard output ({error.strerror}).", file=sys.stderr)
        # Python would complain of it again as it exits.
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = Exit.INCOMPLETE
    if "rattler" in sys.modules:
        # Its threads may still be handing back an answer, which aborts an interpreter that is shutting down.
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(code)
    gc.freeze()  # Spares the exit a last search for garbage.
    sys.exit(int(code))


def _dispatch(words: list[str]) -> int:
    """Runs a command, and turns an error that ends it into a message and an exit code."""
    from benchgrid.cli import console
    from benchgrid.cli.app import invoke

    try:
        return invoke(words)
    except NothingToDoError as ending:
        console.notice(str(ending))
        return ending.exit_code
    except BenchgridError as error:
        console.error(str(error))
        return error.exit_code
    except BrokenPipeError:
        raise
    except OSError as error:
        from benchgrid.cli.os_errors import describe

        console.error(describe(error, words))
        return Exit.INCOMPLETE
