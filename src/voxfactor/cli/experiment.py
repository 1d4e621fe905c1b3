from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from voxfactor.cli.arguments import Jobs, Scheduler
from voxfactor.cli.output import print_table, printable, tell
from voxfactor.errors import SettingsError, VoxfactorError

app = typer.Typer(no_args_is_help=True, help="Repeat a paper's experiments on any corpus.")


Enroll = Annotated[list[str], typer.Option(metavar="SOURCE", help="Training speech. Repeat it with other amounts.")]
Test = Annotated[str, typer.Option(metavar="SOURCE", help="Trials. A source that is also enrolled is split by clip.")]
Out = Annotated[str, typer.Option(metavar="FOLDER", help="Where the results and the cache go.")]


def _numbers(text: str, option: str, most: int) -> list[int]:
    parts = text.replace(",", " ").split()
    if not parts or not all(part.isdecimal() and 1 <= int(part) <= most for part in parts):
        raise SettingsError(f"takes numbers from 1 to {most} with commas between them, not {text!r}", option)
    return [int(part) for part in parts]


@contextmanager
def _experiment(out: str) -> Iterator[None]:
    if not find_spec("matplotlib"):
        raise VoxfactorError('the figures need matplotlib; in the clone, run: pip install ".[plots]"')
    try:
        yield
    except KeyboardInterrupt:
        tell("Interrupted. Run this again to carry on.")
        raise
    print()
    print(printable(f"The figures, intervals and paired comparisons are in {Path(out, 'report.html')}."))


@app.command()
def mfa(
    enroll: Enroll,
    test: Test,
    out: Out,
    components: Annotated[str, typer.Option(metavar="LIST", help="The numbers of components.")] = "4,8,16,32,64",
    factors: Annotated[str, typer.Option(metavar="LIST", help="The numbers of factors.")] = "2,4,6,8,10",
    paper_only: Annotated[
        bool, typer.Option("--paper-only", help="Leave out priors, automatic sizes and the further tyings.")
    ] = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Compare mixtures of factor analyzers with GMMs: the five figures of Yamamoto et al.

    Run it again after an interruption, and it carries on.
    """
    sizes = {"components": _numbers(components, "--components", 2048), "factors": _numbers(factors, "--factors", 12)}
    with _experiment(out):
        from voxfactor.evaluation.pages import percent_range
        from voxfactor.experiments.cells import Outcome
        from voxfactor.experiments.mfa import run

        results = run(enroll, test, out, **sizes, beyond_paper=not paper_only)
        best: dict[tuple[str, str], Outcome] = {}
        for outcome in sorted(results.outcomes.values(), key=lambda outcome: outcome.error):
            if outcome.cell.enrolment == results.design.largest:
                best.setdefault((outcome.cell.model, outcome.cell.training), outcome)
        rows = [(str(each.cell), f"{each.error:.2%}", percent_range(each.interval, 1)) for each in best.values()]
        print_table(("best of each kind", "error", "95% interval"), rows, numbers=("error",))


@app.command()
def eigenvoice(
    enroll: Enroll,
    test: Test,
    out: Out,
    background: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="Other people's speech, for the space. TIMIT has its own.")
    ] = None,
    eigenvoices: Annotated[str, typer.Option(metavar="LIST", help="The numbers of eigenvoices.")] = "10,30,50",
    groups: Annotated[int, typer.Option(metavar="N", min=1, max=10_000, help="Random groups of 11 speakers.")] = 40,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Compare ML with MCE estimation in an eigenspace: the tables and figure of Valente and Wellekens.

    The n-th smallest enrolment is tested on trials of n clips. Run it again after an interruption, and it carries on.
    """
    sizes = _numbers(eigenvoices, "--eigenvoices", 320)
    with _experiment(out):
        from voxfactor.experiments.eigenvoice import run
        from voxfactor.experiments.eigenvoice_cells import GPD, ML

        results = run(enroll, test, background, out, eigenvoices=sizes, n_groups=groups)
        rows = [
            [
                str(condition),
                *(" / ".join(f"{results.outcomes[s, index, k].error:.1%}" for s in (ML, GPD)) for k in results.sizes),
            ]
            for index, condition in enumerate(results.conditions)
        ]
        print_table(["error, ML / MCE", *(f"{size} eigenvoices" for size in results.sizes)], rows)
