"""The `ebm` command. Heavy imports wait until a subcommand needs them."""

import io
import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from typing import Any, TextIO

from ebmlib.batch.commands import tell
from ebmlib.batch.options import new_parser
from ebmlib.errors import InputError


class _Outlet:
    """A stream whose reader may leave, as in `ebm fit ... | head`, while the command goes on."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            # Send the rest nowhere, or Python would try to write it again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            if not isinstance(error, BrokenPipeError):  # its disk is full
                raise
        return len(text)


def _in_options(message: str) -> str:
    """With the command's option in place of any key of the study file that it advises."""
    return re.sub(
        r"`(\w+)` in the study file", lambda key: f"--{key[1].replace('_', '-')}", message
    )


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand, and give its exit status: 2 for a refusal."""
    parser = new_parser()
    options = vars(parser.parse_args(arguments))
    if sys.stdout is None:
        parser.error(f"standard output is closed. To discard it, send it to {os.devnull}.")
    for name in ("SIGTERM", "SIGHUP"):  # clean up after these as after Ctrl-C
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    with (
        redirect_stdout(_Outlet(sys.stdout)),
        redirect_stderr(_Outlet(sys.stderr or io.StringIO())),
    ):
        try:
            return import_module(options.pop("module")).main(**options) or 0
        except (InputError, OSError) as error:
            message = str(error) if "study" in options else _in_options(str(error))
            tell(*(f"error: {line}" for line in message.splitlines()))
        except MemoryError:
            tell("error: the table doesn't fit in this machine's memory. Split it.")
        except KeyboardInterrupt:
            tell("Interrupted.")
            return 130
    return 2


if __name__ == "__main__":
    sys.exit(main())
