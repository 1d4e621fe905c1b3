from dataclasses import asdict
from typing import Annotated

import typer

from voxfactor.cli.arguments import DatabasePath, Jobs, SummaryFormat, SummaryFormatOption
from voxfactor.cli.output import print_json, printable, progress
from voxfactor.text import counted


def tune(
    database: DatabasePath,
    rivals: Annotated[int | None, typer.Option(metavar="N", min=1, help="Rivals in the loss.  [default: 1]")] = None,
    epochs: Annotated[int | None, typer.Option(metavar="N", min=1, help="The most passes.  [default: 2]")] = None,
    step: Annotated[float | None, typer.Option(metavar="X", help="The first step tried.  [default: 0.15]")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the models as they were enrolled.")] = False,
    output_format: SummaryFormatOption = SummaryFormat.TABLE,
    jobs: Jobs = None,
) -> None:
    """Train everyone's models against each other, for fewer errors.

    This is minimum classification error (MCE) training. It is tried on held-out enrolment audio first, and kept
    only if it helps there. Any later change to the enrolment undoes it.
    """
    from voxfactor import Speakers

    given = {"n_rivals": rivals, "n_epochs": epochs, "step": step}
    with Speakers.open(database) as team:
        if undo:
            team.untune()
            if output_format is SummaryFormat.JSON:
                print_json({"applied": False})
            else:
                print(printable(f"{database} has its models as they were enrolled."))
            return
        with progress("Tuning") as advance:
            report = team.tune(advance, **{name: value for name, value in given.items() if value is not None})
        n_speakers = len(team)

    if output_format is SummaryFormat.JSON:
        print_json({"applied": report.applied} | asdict(report))
        return
    if report.applied:
        print(f"Tuned {counted(n_speakers, 'speaker')} for {counted(len(report.steps), 'epoch')}.")
    else:
        print("Kept the models as they were enrolled: on held-out audio, MCE gave no gain beyond chance.")
    if report.held_out_errors and report.held_out_losses:
        (before, after), (loss_before, loss_after) = report.held_out_errors, report.held_out_losses
        print(
            f"On {report.n_held_out:,} held-out stretches of 0.4 s, errors went from {before:,} to {after:,}"
            f" and the smoothed error from {loss_before:.1%} to {loss_after:.1%}."
        )
