from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from voxfactor.choices import FALSE_ACCEPT
from voxfactor.cli.arguments import Channel, DatabasePath, FalseAccept, Format, FormatOption, Jobs, Scheduler, Sources
from voxfactor.cli.results import print_results

if TYPE_CHECKING:
    from voxfactor import Verdict


def verify(
    database: DatabasePath,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The enrolled person whom the clips should be of.")],
    sources: Sources,
    false_accept: FalseAccept = FALSE_ACCEPT,
    channel: Channel = None,
    output_format: FormatOption = Format.TABLE,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Say whether each clip is of one person. A recording or clone of their voice passes too."""
    from voxfactor import Speakers, find_clips

    with Speakers.open(database) as team:
        clips = find_clips(*sources, channel=channel)
        results = team.verify_clips(name, clips, false_accept=false_accept)
        columns = ["speaker", "accepted", "confidence", "score", "speech_seconds", "error"]
        print_results(clips, results, output_format, _record, columns, _row)


def _record(verdict: "Verdict") -> dict[str, Any]:
    return asdict(verdict) | {"confidence": round(verdict.confidence, 4), "score": round(verdict.score, 4)}


def _row(verdict: "Verdict") -> dict[str, str]:
    return {
        "verdict": verdict.speaker if verdict.accepted else f"not {verdict.speaker}",
        "confidence": f"{verdict.confidence:.2f}",
        "speech": f"{verdict.speech_seconds:.1f} s",
    }
