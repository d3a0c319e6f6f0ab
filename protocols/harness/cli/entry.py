"""Where the command starts. It imports nothing slow, so that Ctrl-C is caught from the first."""

import signal
import sys
from collections.abc import Sequence
from typing import NoReturn


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command line, and exit."""
    try:
        from spikelemma.protocols.harness.cli import commands

        commands.main(arguments)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second one would cut the exit short
        print("spikelemma: interrupted. Earlier results are unchanged.", file=sys.stderr)
        sys.exit(130)
    sys.exit(0)


def run_script(protocol: str) -> NoReturn:
    """Run a protocol, given by its name or its file, with the options of `spikelemma run`."""
    main(["run", protocol, *sys.argv[1:]])
