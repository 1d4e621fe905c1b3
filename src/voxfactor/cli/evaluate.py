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
    Rate,
    Scheduler,
    Sources,
    SummaryFormat,
    SummaryFormatOption,
    Track,
)
from voxfactor.cli.output import print_json, print_table
from voxfactor.errors import SettingsError, needing_extra
from voxfactor.files import check_replaceable
from voxfactor.text import counted

if TYPE_CHECKING:
    from voxfactor import Clip, Speakers
    from voxfactor.evaluation.timelines import TimelineErrors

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
    track: Track = None,
    rate: Rate = None,
    output_format: SummaryFormatOption = SummaryFormat.TABLE,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Measure the errors on clips whose speakers are known. Those who are not enrolled count as strangers.

    A .txt SOURCE without a header is a list of verification pairs in VoxCeleb's form: 1 or 0, and two paths.
    """
    from voxfactor import Speakers, evaluate_timeline, find_clips
    from voxfactor.corpus.lists import is_list
    from voxfactor.evaluation.pages import PAGE_MARK

    has_pairs = any(source.lower().endswith(".txt") and not is_list(Path(source)) for source in sources)
    extras: dict[str, object] = {
        "a second SOURCE": len(sources) > 1,
        "--report": report,
        "--scores": reference and scores,
    }
    extras |= {"--channel": has_pairs and channel, "--track": has_pairs and track}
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
            heard: dict[str, Any] = {"sample_rate": rate, "channel": channel, "track": track}
            errors = evaluate_timeline(team, sources[0], reference, collar=collar, false_accept=false_accept, **heard)
            _timeline(errors, collar, as_json)
        elif has_pairs:
            _pairs(team, sources[0], root, rate, scores, as_json)
        else:
            _clips(
                team,
                find_clips(*sources, channel=channel, track=track, sample_rate=rate),
                false_accept,
                report,
                scores,
                as_json,
            )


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
        sides = dict.fromkeys(side for trial in result.trials for side in trial.clip.side)
        write_csv(
            scores,
            (
                {"path": trial.clip.path, "start": trial.clip.start, "end": trial.clip.end, "speaker": trial.speaker}
                | _score_row(claim, claim == trial.speaker, ratio)
                | sides
                | trial.clip.side
                for trial in result.trials
                for claim, ratio in zip(trial.claims, trial.ratios, strict=True)
            ),
        )
    if report:
        from voxfactor.evaluation.report import write_report

        write_report(report, result, team.speaker_coordinates())


def _pairs(
    team: "Speakers", source: str, root: Path | None, rate: int | None, scores: Path | None, as_json: bool
) -> None:
    from voxfactor import evaluate_pairs
    from voxfactor.evaluation.pages import write_csv
    from voxfactor.evaluation.summary import verification_lines

    result = evaluate_pairs(team, source, root, sample_rate=rate)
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


def _timeline(result: "TimelineErrors", collar: float, as_json: bool) -> None:
    if as_json:
        print_json({"error_rate": result.error_rate} | asdict(result))
        return
    print(f"Timeline error: {result.error_rate:.2%} of {result.speech:.1f} s of speech, with a collar of {collar:g} s")
    parts = {name.replace("_", " "): seconds for name, seconds in asdict(result).items() if name != "speech"}
    print_table(("part", "seconds"), [(name, f"{seconds:.2f}") for name, seconds in parts.items()], ("seconds",))
