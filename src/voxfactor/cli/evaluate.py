from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from voxfactor.choices import FALSE_ACCEPT
from voxfactor.cli.arguments import (
    Channel,
    DatabasePath,
    FalseAccept,
    Jobs,
    Scheduler,
    Sources,
    SummaryFormat,
    SummaryFormatOption,
)
from voxfactor.cli.output import print_json, print_table
from voxfactor.errors import SettingsError, needing_extra
from voxfactor.files import check_replaceable
from voxfactor.text import counted

if TYPE_CHECKING:
    from voxfactor import Clip, Speakers

_CONFUSIONS_SHOWN = 5
_SCORE_COLUMNS = ("claim", "target", "log_likelihood_ratio")


def evaluate(
    database: DatabasePath,
    sources: Sources,
    false_accept: FalseAccept = FALSE_ACCEPT,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a page with plots.")] = None,
    scores: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write every score.")] = None,
    root: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where a pair list's paths start.  [default: its folder]")
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(metavar="FILE.rttm", help="Score one recording's timeline against this.")
    ] = None,
    collar: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="The width left unscored around a reference boundary.")
    ] = 0.25,
    channel: Channel = None,
    output_format: SummaryFormatOption = SummaryFormat.TABLE,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Measure the errors on clips whose speakers are known. Those who are not enrolled count as strangers.

    A .txt SOURCE is a list of verification pairs in VoxCeleb's form: 1 or 0, and two paths.
    """
    from voxfactor import Clip, Speakers, find_clips
    from voxfactor.evaluation.pages import PAGE_MARK

    has_pairs = any(source.lower().endswith(".txt") for source in sources)
    extras = {"a second SOURCE": len(sources) > 1, "--report": report, "--scores": reference and scores}
    if (has_pairs or reference) and (extra := next(filter(extras.get, extras), None)):
        raise SettingsError(f"{extra} does not go with {'--reference' if reference else 'a pair list'}")
    if report:
        check_replaceable(report, PAGE_MARK.encode(), "a report")
        with needing_extra("plots"):
            import matplotlib  # noqa: F401 (fails before the long work)
    if scores:
        check_replaceable(scores, ",".join(_SCORE_COLUMNS).encode(), "a file of scores")
    as_json = output_format is SummaryFormat.JSON
    with Speakers.open(database) as team:
        if reference:
            _timeline(team, Clip(sources[0], channel=channel), reference, collar, false_accept, as_json)
        elif has_pairs:
            _pairs(team, sources[0], root, scores, as_json)
        else:
            _clips(team, find_clips(*sources, channel=channel), false_accept, report, scores, as_json)


def _score_row(claim: str, target: bool, ratio: float) -> dict[str, Any]:
    return dict(zip(_SCORE_COLUMNS, (claim, int(target), round(float(ratio), 4)), strict=True))


def _clips(
    team: "Speakers", clips: "list[Clip]", false_accept: float, report: Path | None, scores: Path | None, as_json: bool
) -> None:
    import voxfactor
    from voxfactor.evaluation.pages import write_csv
    from voxfactor.evaluation.summary import summary_lines

    result = voxfactor.evaluate(team, clips, false_accept=false_accept)
    if as_json:
        print_json({key: value for key, value in asdict(replace(result, trials=())).items() if key != "trials"})
    else:
        print(*summary_lines(result), sep="\n")
        if result.confusions:
            print("\nMost confused:")
            rows = [(each.speaker, each.taken_for, str(each.count)) for each in result.confusions]
            print_table(("speaker", "taken for", "clips"), rows[:_CONFUSIONS_SHOWN], numbers=("clips",))
    if scores:
        write_csv(
            scores,
            (
                {"path": trial.clip.path, "start": trial.clip.start, "end": trial.clip.end, "speaker": trial.speaker}
                | _score_row(claim, claim == trial.speaker, ratio)
                for trial in result.trials
                for claim, ratio in zip(trial.claims, trial.ratios, strict=True)
            ),
        )
    if report:
        from voxfactor.evaluation.report import write_report

        write_report(report, result, team.speaker_coordinates())


def _pairs(team: "Speakers", source: str, root: Path | None, scores: Path | None, as_json: bool) -> None:
    from voxfactor import evaluate_pairs
    from voxfactor.evaluation.pages import write_csv
    from voxfactor.evaluation.summary import verification_lines

    result = evaluate_pairs(team, source, root)
    if as_json:
        print_json({key: value for key, value in asdict(replace(result, scores={})).items() if key != "scores"})
    else:
        counts = f"{counted(result.n_pairs, 'pair')} scored, {result.n_refused:,} refused"
        print(counts, *verification_lines(result.verification), sep="\n")
    if scores:
        rows = (
            {"path": pair.second} | _score_row(pair.first, pair.same, ratio) for pair, ratio in result.scores.items()
        )
        write_csv(scores, rows)


def _timeline(
    team: "Speakers", clip: "Clip", reference: Path, collar: float, false_accept: float, as_json: bool
) -> None:
    from voxfactor import evaluate_timeline

    result = evaluate_timeline(team, clip, reference, collar=collar, false_accept=false_accept)
    if as_json:
        print_json({"error_rate": result.error_rate} | asdict(result))
        return
    print(f"Timeline error: {result.error_rate:.2%} of {result.speech:.1f} s of speech, with a collar of {collar:g} s")
    parts = {name.replace("_", " "): seconds for name, seconds in asdict(result).items() if name != "speech"}
    print_table(("part", "seconds"), [(name, f"{seconds:.2f}") for name, seconds in parts.items()], ("seconds",))
