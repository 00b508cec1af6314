"""The process around a command line: its signals, its standard streams and its exit."""

import errno
import gc
import io
import os
import signal
import sys
from typing import Any, NoReturn


class _WindowsPipe(io.FileIO):
    """Standard output on Windows, which calls a write to a closed pipe an invalid argument."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise BrokenPipeError from error
            raise


def run() -> NoReturn:
    """The process's entry point."""
    # Termination unwinds like Ctrl-C, so that no half-written file stays behind.
    for name in ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK"):
        # Systems differ in the signals that they have, and `nohup` asks that one be ignored.
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    _prepare_streams()
    gc.set_threshold(50_000)  # Imports make no garbage, and searching it took 7% of a `render`.
    try:
        from anchorcli.cli.app import main  # This import is most of the start-up.

        code = main(sys.argv[1:])
    except KeyboardInterrupt:
        code = 130
    # Python flushes both streams as it exits, and would report a failed write a second time.
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    gc.freeze()  # Spares the exit a last search for garbage among all the imported modules.
    sys.exit(code)


def _prepare_streams() -> None:
    """Give a pipe or a file the same bytes on every system: UTF-8, with plain line feeds."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # The caller closed it, as `>&-` does.
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if os.name == "nt" and not stream.isatty():
            pipe = io.BufferedWriter(_WindowsPipe(stream.fileno(), "w", closefd=False))
            stream = io.TextIOWrapper(pipe, line_buffering=name == "stderr")
            setattr(sys, name, stream)
        if not stream.isatty():
            stream.reconfigure(encoding="utf-8", newline="\n")
        stream.reconfigure(errors="backslashreplace")


if __name__ == "__main__":
    run()
