"""Where the command starts. It imports nothing slow, so that a signal is caught from the first."""

import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from spikelemma.protocols.harness.execution.garbage import collect_seldom


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which stops a command as Ctrl-C does."""


def _terminate(*_: object) -> None:
    if not isinstance(sys.exception(), KeyboardInterrupt):  # `timeout` sends it twice
        raise _Terminated


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command line, and exit."""
    try:
        signal.signal(signal.SIGTERM, _terminate)
        collect_seldom()
        from spikelemma.protocols.harness.cli import commands

        commands.main(arguments)
    except KeyboardInterrupt as stop:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)  # a second one would cut the exit short
        if isinstance(stop, _Terminated):
            print("spikelemma: interrupted by SIGTERM. No result is lost.", file=sys.stderr)
            sys.exit(143)
        print("spikelemma: interrupted. Earlier results are unchanged.", file=sys.stderr)
        sys.exit(130)
    sys.exit(0)


def run_script(protocol: str) -> NoReturn:
    """Run a protocol, given by its name or its file, with the options of `spikelemma run`."""
    main(["run", protocol, *sys.argv[1:]])
