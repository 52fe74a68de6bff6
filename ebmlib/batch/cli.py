"""The `ebm` command. Heavy imports wait until a subcommand needs them."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from typing import Any, TextIO

import ebmlib
from ebmlib.batch.commands import fit, forecast, init, notebooks, run, stage, tell
from ebmlib.errors import InputError

COMMANDS = {
    "run": run,
    "init": init,
    "fit": fit,
    "stage": stage,
    "forecast": forecast,
    "notebooks": notebooks,
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ebm",
        description="Learn the order in which biomarkers become abnormal, and stage each subject. "
        "A research tool, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=f"ebmlib {ebmlib.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        command.add_arguments(commands.add_parser(name, help=command.HELP))
    return parser


def _discard(stream: TextIO) -> None:
    """Send the rest nowhere, or Python would try to write it again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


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
            _discard(self._stream)
            if not isinstance(error, BrokenPipeError):  # its disk is full
                raise
        return len(text)


def _run(options: dict[str, Any]) -> int:
    try:
        return COMMANDS[options.pop("command")].main(**options) or 0
    except (InputError, OSError) as error:
        tell(*(f"error: {line}" for line in str(error).splitlines()))
        return 2
    except MemoryError:
        tell("error: the table doesn't fit in this machine's memory. Split it.")
        return 2
    except KeyboardInterrupt:
        tell("Interrupted.")
        return 130


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = vars(parser.parse_args(arguments))
    if sys.stdout is None:
        parser.error(f"standard output is closed. To discard it, send it to {os.devnull}.")
    for name in ("SIGTERM", "SIGHUP"):  # clean up after these as after Ctrl-C
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    messages = sys.stderr or io.StringIO()
    with redirect_stdout(_Outlet(sys.stdout)), redirect_stderr(_Outlet(messages)):
        return _run(options)


if __name__ == "__main__":
    sys.exit(main())
