"""The command line. Each command imports its libraries only when it runs."""

import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from whyfor import __version__
from whyfor.cli.demo import demo
from whyfor.cli.did import did
from whyfor.cli.discover import discover
from whyfor.cli.effect import effect
from whyfor.cli.identify import identify
from whyfor.cli.output import in_command_line_terms
from whyfor.cli.rd import rd
from whyfor.cli.synth import synth
from whyfor.cli.why import why
from whyfor.errors import Error

app = App(
    name="whyfor",
    help="Causal analysis from one graph and one table.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_none",
    suppress_keyboard_interrupt=False,
)
for command in (
    demo,
    identify,
    effect,
    why,
    did,
    synth,
    rd,
    discover,
):
    app.command(command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 1 for input that cannot be analysed, and with 2 for a malformed command."""
    try:
        app(arguments, exit_on_error=False)
        sys.stdout.flush()
    except CycloptsError:
        sys.exit(2)
    except Error as error:
        print(f"whyfor: {in_command_line_terms(str(error))}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        # Python would otherwise wait for the threads that are still fitting.
        os._exit(130)
    except BrokenPipeError:
        os._exit(141)
