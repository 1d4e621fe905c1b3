import os
from dataclasses import asdict
from pathlib import Path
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
    Rate,
    Scheduler,
    Track,
)
from voxfactor.cli.results import print_results
from voxfactor.errors import SettingsError, SpeakerError

if TYPE_CHECKING:
    from voxfactor import Speakers, Verdict


def verify(
    database: DatabasePath,
    arguments: Annotated[
        list[str], typer.Argument(metavar="[NAME] SOURCE", help="An enrolled person, and then audio, folders or lists.")
    ],
    false_accept: FalseAccept = FALSE_ACCEPT,
    channel: Channel = None,
    track: Track = None,
    rate: Rate = None,
    output_format: FormatOption = Format.TABLE,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Say whether each clip is of one person. A recording or clone of their voice passes too.

    With no NAME, each row of a list claims its own speaker.
    """
    from voxfactor import Speakers, find_clips

    with Speakers.open(database) as team:
        first, *rest = arguments
        # A person's folder may bear their name.
        has_name = bool(rest) and (not os.path.exists(first) or _is_enrolled(first, team))  # noqa: PTH110
        name, sources = (first, rest) if has_name else (None, arguments)
        clips = find_clips(*sources, channel=channel, track=track, sample_rate=rate)
        if name is None and not any(clip.speaker for clip in clips) and not (clips[0].problem and Path(first).suffix):
            raise SettingsError("give a NAME and then a SOURCE, or a list with a 'speaker' column")
        results = team.verify_clips(name, clips, false_accept=false_accept)
        columns = ["speaker", "accepted", "confidence", "score", "speech_seconds", "error"]
        print_results(clips, results, output_format, _record, columns, _row)


def _is_enrolled(text: str, team: "Speakers") -> bool:
    try:
        return text in team
    except SpeakerError:  # a path that could be no name
        return False


def _record(verdict: "Verdict") -> dict[str, Any]:
    return asdict(verdict) | {"confidence": round(verdict.confidence, 4), "score": round(verdict.score, 4)}


def _row(verdict: "Verdict") -> dict[str, str]:
    return {
        "verdict": verdict.speaker if verdict.accepted else f"not {verdict.speaker}",
        "confidence": f"{verdict.confidence:.2f}",
        "speech": f"{verdict.speech_seconds:.1f} s",
    }
