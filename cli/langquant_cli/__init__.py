"""The command line: the only code that prints or reads the environment."""

import atexit
import contextlib
import os
import signal
import sys

__all__ = ["main"]


def main(argv: list[str] | None = None) -> None:
    """Without `argv` the process is the command's own, and no Ctrl-C ends it with a traceback."""
    own = argv is None and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    try:
        try:
            if own:
                sys.unraisablehook = _unraisable
                # DuckDB aborts if its import is interrupted. Nothing is open yet, so Ctrl-C can just end the process.
                signal.signal(signal.SIGINT, lambda *_: os._exit(130))
            from langquant_cli import app

            command = app.load(argv)
            if own:
                signal.signal(signal.SIGINT, signal.default_int_handler)
            app.run(command, argv)
        finally:
            if own:  # All is stored, and what is left is Python's tidying up.
                signal.signal(signal.SIGINT, signal.SIG_DFL)
    except SystemExit as done:
        _leave(done.code, own)
    except (Exception, KeyboardInterrupt) as error:
        if not _is_ctrl_c(error):
            raise
        _leave(130, own)


def _leave(code: str | int | None, own: bool) -> None:
    """An interrupted update may still be in a library's native code, which aborts if Python shuts down around it."""
    import threading

    if own and isinstance(code, int) and any(thread.daemon for thread in threading.enumerate()):
        atexit._run_exitfuncs()
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)
    sys.exit(code)


def _is_ctrl_c(error: BaseException | None) -> bool:
    """A library that is interrupted, as in its import, may raise an error of its own."""
    return error is not None and (
        isinstance(error, KeyboardInterrupt) or _is_ctrl_c(error.__cause__ or error.__context__)
    )


def _unraisable(lost: "sys.UnraisableHookArgs") -> None:
    """Python would print a Ctrl-C that comes during a finalizer, and go on."""
    if lost.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(lost)
        return
    import threading

    threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
