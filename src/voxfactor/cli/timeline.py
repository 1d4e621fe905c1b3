import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from voxfactor.choices import FALSE_ACCEPT
from voxfactor.cli.arguments import Channel, DatabasePath, FalseAccept, Jobs, Present, Rate, Track, names_in
from voxfactor.cli.output import clock, print_json, print_table, progress, tell
from voxfactor.errors import SettingsError, needing_extra
from voxfactor.files import check_replaceable

if TYPE_CHECKING:
    from voxfactor import Timeline
    from voxfactor.diarization.cues import Cue


class TimelineFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    RTTM = "rttm"
    SRT = "srt"
    VTT = "vtt"


def timeline(
    database: DatabasePath,
    file: Annotated[str, typer.Argument(metavar="FILE", help="An audio or video file.")],
    speakers: Present = None,
    transcript: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Put the names on this SRT, VTT or Whisper JSON.")
    ] = None,
    picture: Annotated[Path | None, typer.Option(metavar="FILE.png", help="Draw the timeline.")] = None,
    false_accept: FalseAccept = FALSE_ACCEPT,
    channel: Channel = None,
    track: Track = None,
    rate: Rate = None,
    output_format: Annotated[
        TimelineFormat, typer.Option("--format", help="JSON is one turn or cue a line.", case_sensitive=False)
    ] = TimelineFormat.TABLE,
    jobs: Jobs = None,
) -> None:
    """Say who spoke when. Voices that are not enrolled become unknown-1, unknown-2 and so on."""
    from voxfactor import Speakers, label_cues, read_transcript
    from voxfactor.diarization import formats

    if transcript and output_format is TimelineFormat.RTTM:
        raise SettingsError("RTTM holds no words; with --transcript, choose table, json, srt or vtt")
    if picture:
        with needing_extra("plots"):
            from voxfactor.evaluation.pictures import PICTURE_MARK, write_picture
        if picture.suffix.lower() != ".png":
            raise SettingsError("the picture is a .png file", str(picture))
        check_replaceable(picture, PICTURE_MARK.encode(), "a picture")
    cues = read_transcript(transcript) if transcript else None
    with Speakers.open(database) as team, progress("Seconds heard", 0) as advance:
        if not len(team):
            state = "holds nobody" if Path(database).exists() else "does not exist"
            tell(f"note: {database} {state}, so every voice is unknown")
        found = team.timeline(
            file,
            sample_rate=rate,
            channel=channel,
            track=track,
            speakers=names_in(speakers),
            false_accept=false_accept,
            on_progress=advance,
        )
    if not found.turns:
        tell(f"note: {file}: no speech found in {found.seconds:.1f} s of audio")
    if cues is not None:
        cues = label_cues(cues, found)
        if late := sum(cue.start > found.seconds for cue in cues):
            tell(f"note: {transcript}: {late:,} cue(s) start after the audio ends; is it this recording's?")

    if output_format is TimelineFormat.TABLE:
        _print_tables(found, cues)
    elif output_format is TimelineFormat.JSON:
        _print_records(found, cues, rate)
    else:
        subtitles = {TimelineFormat.SRT: formats.to_srt, TimelineFormat.VTT: formats.to_vtt}.get(output_format)
        text = subtitles(formats.turn_cues(found) if cues is None else cues) if subtitles else formats.to_rttm(found)
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))  # these formats are UTF-8 in any locale
    if picture:
        write_picture(picture, found)


def _print_records(found: "Timeline", cues: "list[Cue] | None", rate: int | None) -> None:
    from voxfactor.corpus.turns import label_check

    for cue in cues or []:
        print_json({name: getattr(cue, name) for name in ("start", "end", "text", "speaker", "mixed")})
    for turn in found.turns if cues is None else []:
        record = {"path": str(Path(found.path).absolute())} | asdict(turn) | {"rate": rate}
        record = {name: value for name, value in record.items() if value is not None or name == "confidence"}
        print_json(
            record | {"confidence": turn.confidence and round(turn.confidence, 4), "check": label_check(turn.speaker)}
        )


def _print_tables(found: "Timeline", cues: "list[Cue] | None") -> None:
    if cues:
        rows = [(clock(cue.start), clock(cue.end), cue.speaker or "", " ".join(cue.plain_text.split())) for cue in cues]
        print_table(("start", "end", "speaker", "text"), rows, ("start", "end"))
    elif found.turns:
        turns = [(clock(turn.start), clock(turn.end), turn.speaker) for turn in found.turns]
        print_table(("start", "end", "speaker"), turns, ("start", "end"))
    if talk := found.talk_time:
        print()
        totals = [(name, clock(seconds), f"{seconds / sum(talk.values()):.0%}") for name, seconds in talk.items()]
        print_table(("speaker", "talk time", "share"), totals, ("talk time", "share"))
