"""The `voxfactor` command."""

import logging
import os
import sys
from typing import Annotated

import typer

import voxfactor
from voxfactor.cli import (
    background,
    calibrate,
    demo,
    enroll,
    evaluate,
    experiment,
    export,
    identify,
    listen,
    speakers,
    timeline,
    tune,
    verify,
)
from voxfactor.cli.output import MessageHandler, progress
from voxfactor.errors import SettingsError, VoxfactorError, system_cause
from voxfactor.progress import display, log_error

_INTERRUPTED = 130

# Rich's help pages take longer to import than everything else here together.
app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    demo.demo,
    enroll.enroll,
    identify.identify,
    verify.verify,
    timeline.timeline,
    listen.listen,
    evaluate.evaluate,
    calibrate.calibrate,
    tune.tune,
    export.export,
):
    app.command()(command)
app.add_typer(speakers.app, name="speakers")
app.add_typer(background.app, name="background")
app.add_typer(experiment.app, name="experiment")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"voxfactor {voxfactor.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Tell who is speaking: enrol people from a few seconds of audio, then name them in new clips."""


def main() -> None:
    """Exit with 0 when every input was handled, 1 when some failed, and 2 for a wrong call."""
    # We use the cores ourselves; BLAS's idle threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logger, messages = logging.getLogger("voxfactor"), MessageHandler()
    logger.handlers, logger.propagate = [messages], False
    display.set(progress)
    logger.setLevel(logging.INFO)
    try:
        app(prog_name="voxfactor")
    except VoxfactorError as error:
        log_error(error)
        sys.exit(2 if isinstance(error, SettingsError) else 1)
    except MemoryError:
        log_error(VoxfactorError("out of memory; try fewer --jobs, or less at a time"))
        sys.exit(1)
    except OSError as error:
        log_error(VoxfactorError(system_cause(error), error.filename))
        sys.exit(1)
    except SystemExit as ended:
        if ended.code == _INTERRUPTED:
            # A normal exit would wait for the tasks still running, which can take minutes. Files are already whole.
            sys.stdout.flush()
            os._exit(_INTERRUPTED)
        sys.exit(ended.code or int(messages.failed))
