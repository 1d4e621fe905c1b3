from typing import TYPE_CHECKING, Annotated, Any

import typer

from voxfactor.choices import FALSE_ACCEPT
from voxfactor.cli.arguments import (
    Channel,
    DatabasePath,
    FalseAccept,
    Format,
    FormatOption,
    Jobs,
    Present,
    Rate,
    Scheduler,
    Sources,
    Track,
    names_in,
)
from voxfactor.cli.results import print_results

if TYPE_CHECKING:
    from voxfactor import Match


def identify(
    database: DatabasePath,
    sources: Sources,
    top: Annotated[int, typer.Option(metavar="K", min=1, help="How many candidates to give.")] = 3,
    closed_set: Annotated[bool, typer.Option("--closed-set", help="Always name the nearest enrolled speaker.")] = False,
    speakers: Present = None,
    false_accept: FalseAccept = FALSE_ACCEPT,
    channel: Channel = None,
    track: Track = None,
    rate: Rate = None,
    output_format: FormatOption = Format.TABLE,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Name the speaker of each clip, or say that they are unknown."""
    from voxfactor import Speakers, find_clips

    with Speakers.open(database) as team:
        clips = find_clips(*sources, channel=channel, track=track, sample_rate=rate)
        present = names_in(speakers)
        results = team.identify_clips(
            clips, top=top, false_accept=false_accept, closed_set=closed_set, speakers=present
        )
        ranks = range(1, min(top, len(present or team.recogniser().names)) + 1)
        candidates = [f"{name}_{rank}" for rank in ranks for name in ("candidate", "score")]
        columns = ["speaker", "confidence", "speech_seconds", "error", *candidates]
        print_results(clips, results, output_format, _record, columns, _row)


def _record(match: "Match") -> dict[str, Any]:
    return {
        "speaker": match.speaker,
        "confidence": round(match.confidence, 4),
        "speech_seconds": match.speech_seconds,
        "candidates": [{"speaker": each.speaker, "score": round(each.score, 4)} for each in match.candidates],
    }


def _row(match: "Match") -> dict[str, str]:
    best, *others = match.candidates
    return {
        "speaker": match.speaker or f"(unknown; nearest is {best.speaker})",
        "confidence": f"{match.confidence:.2f}",
        "speech": f"{match.speech_seconds:.1f} s",
        "next best (behind by)": ", ".join(f"{other.speaker} ({best.score - other.score:.1f})" for other in others),
    }
