from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from voxfactor.choices import HUB_MODELS, Analysis, Method
from voxfactor.cli.arguments import Channel, DatabasePath, Jobs, Rate, Scheduler, Track
from voxfactor.cli.output import printable, progress, tell
from voxfactor.cli.record import recorded
from voxfactor.errors import SettingsError, SourceError, SpeakerError
from voxfactor.progress import log_error
from voxfactor.text import counted

if TYPE_CHECKING:
    from voxfactor import Clip, Speakers
    from voxfactor.enrolment.changes import Enrolment
    from voxfactor.recognition.settings import Size

_MOST_ADVICE = 10


def enroll(
    database: DatabasePath,
    sources: Annotated[
        list[str] | None, typer.Argument(metavar="SOURCE", help="Audio files, folders or CSV lists.")
    ] = None,
    speaker: Annotated[str | None, typer.Option(metavar="NAME", help="The speaker of all the audio.")] = None,
    method: Annotated[
        Method | None, typer.Option(help="The kind of model.  [default: auto]", case_sensitive=False)
    ] = None,
    background: Annotated[
        str | None, typer.Option(metavar="FILE", help="From 'background train'.  [default: bundled]")
    ] = None,
    embedding: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help=f"A neural model: an ONNX file, {', '.join(HUB_MODELS)} or none."),
    ] = None,
    record: Annotated[bool, typer.Option("--record", help="Record --speaker from the microphone.")] = False,
    voice: Annotated[
        str | None, typer.Option(metavar="LABEL", help="The voice to take from a timeline's JSON, such as unknown-1.")
    ] = None,
    start: Annotated[str | None, typer.Option(metavar="TIME", help="Use one file from here: 83.5 or 1:23.5.")] = None,
    end: Annotated[str | None, typer.Option(metavar="TIME", help="Use it up to here.")] = None,
    channel: Channel = None,
    track: Track = None,
    rate: Rate = None,
    components: Annotated[str | None, typer.Option(metavar="N", help="Components a speaker.  [default: sized]")] = None,
    factors: Annotated[str | None, typer.Option(metavar="N", help="Factors a component.  [default: sized]")] = None,
    front_end: Annotated[Analysis | None, typer.Option(help="[default: mfcc]", case_sensitive=False)] = None,
    coefficients: Annotated[
        int | None, typer.Option(metavar="N", help="Cepstra.  [default: 24 for mfcc, else 12]")
    ] = None,
    deltas: Annotated[bool | None, typer.Option(help="Add the cepstra's slopes.", show_default=False)] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Add people to a database, creating it if need be.

    A folder holds one folder for each speaker, unless --speaker names them all. The database remembers its
    method, front end and embedding model; giving others, with or without a SOURCE, refits everyone from the audio
    that it keeps.
    """
    from voxfactor import Speakers
    from voxfactor.store.database import IN_MEMORY

    options = (method, background, embedding, components, factors, front_end, coefficients, deltas)
    new_settings = any(option is not None for option in options)
    if database == IN_MEMORY:
        raise SettingsError("would be lost when the command ends; give a file", database)
    with Speakers.open(database) as team:
        if record and (sources or speaker is None):
            raise SettingsError("--record takes --speaker NAME, and no SOURCE")
        if not sources and not record and not (new_settings and len(team)):
            raise SettingsError("give a SOURCE: an audio file, a folder or a CSV list")
        analysis = replace(team.settings, method=Method.AUTO, embedding=None).changed(front_end=front_end).front_end
        clips = _clips(sources or [], speaker, voice, channel=channel, track=track, sample_rate=rate, enrolled=team)
    changes: dict[str, Any] = {"n_coefficients": coefficients, "deltas": deltas}
    analysis = replace(analysis, **{name: value for name, value in changes.items() if value is not None})
    sizes = {"n_components": _size(components, "--components"), "n_factors": _size(factors, "--factors")}
    if start or end:
        clips = _within(clips, start, end)

    results = []
    with Speakers.open(
        database, method=method, front_end=analysis, background=background, embedding=embedding, **sizes
    ) as team:
        if record and speaker is not None:
            clips = [recorded(speaker)]
        try:
            with progress("Enrolling", len(clips)) as advance:
                for result in team.enroll_clips(clips):
                    results.append(result)
                    for failure in result.errors:
                        log_error(failure)
                    advance(result.n_clips)
        except KeyboardInterrupt:
            tell(f"Interrupted; {database} holds {counted(len(team), 'speaker')}. Run this again to carry on.")
            raise
        if len(team):
            _advise(team, results)
            summary = _summary(results) if clips else f"Settings: {team.settings}"
            print(printable(f"{summary}. {database} holds {counted(len(team), 'speaker')}."))


def _within(clips: "Sequence[Clip]", start: str | None, end: str | None) -> "list[Clip]":
    from voxfactor.corpus.columns import seconds_in

    if len({clip.path for clip in clips}) != 1 or clips[0].origin:
        raise SettingsError("--start and --end take a part of one audio file; a list has columns for them")
    try:
        return [
            replace(clip, start=seconds_in(start or "", "start"), end=seconds_in(end or "", "end")) for clip in clips
        ]
    except ValueError as error:
        raise SettingsError(str(error)) from error


def _advise(team: "Speakers", results: "Sequence[Enrolment]") -> None:
    advice = [line for result in results for line in result.advice]
    if changed := [result.speaker for result in results if result.n_added and result.speaker]:
        advice[:0] = [f"{one} and {other} sound like one voice" for one, other in team.lookalikes(*changed)]
    for line in advice[:_MOST_ADVICE]:
        tell(f"note: {line}")
    if len(advice) > _MOST_ADVICE:
        tell(f"note: and {len(advice) - _MOST_ADVICE:,} more such notes")


def _size(text: str | None, option: str) -> "Size | None":
    if text is None:
        return None
    if text.isdecimal():
        return int(text)
    if text.lower() not in ("sized", "auto"):
        raise SettingsError(f"is a number or 'sized', not {text!r}", option)
    return "sized"


def _clips(sources: Sequence[str], speaker: str | None, voice: str | None, **options: Any) -> "list[Clip]":
    from voxfactor import find_clips
    from voxfactor.corpus.corpora import corpus_speaker
    from voxfactor.corpus.turns import TIMELINE_SUFFIXES
    from voxfactor.names import clean_name, is_unknown_label

    if voice and not all(Path(source).suffix.lower() in TIMELINE_SUFFIXES for source in sources):
        raise SettingsError(
            "picks from the JSON of 'voxfactor timeline', which must be the only kind of SOURCE", "--voice"
        )
    if voice and speaker is None and is_unknown_label(voice):
        raise SettingsError(f"give the name for {voice} with --speaker")
    try:
        clips = find_clips(*sources, speaker=None if speaker is None else clean_name(speaker), voice=voice, **options)
    except SpeakerError as error:
        raise SettingsError(error.cause, "--speaker") from error
    if clips and all(clip.problem for clip in clips):  # before new settings can refit anyone
        for clip in clips:
            log_error(SourceError(clip.problem or "", clip.subject))
        raise typer.Exit(1)
    folders = {Path(clip.path).parent for clip in clips if not clip.origin and not corpus_speaker(Path(clip.path))}
    names = {clip.speaker for clip in clips}
    if speaker is None and len(names) == 1 and None not in names and len(folders) > 1:
        tell(f"note: {len(folders)} folders are all taken as {names.pop()!r}; if each is a person, go a level down")
    return clips


def _summary(results: "Sequence[Enrolment]") -> str:
    summary = "Enrolled nothing new"
    if added := [result for result in results if result.n_added]:
        who = added[0].speaker if len(added) == 1 else counted(len(added), "speaker")
        seconds = sum(result.speech_seconds for result in added)
        n_clips = sum(result.n_added for result in added)
        summary = f"Enrolled {who} from {counted(n_clips, 'clip')} ({seconds:,.1f} s of speech)"
    if duplicates := sum(result.n_duplicates for result in results):
        summary += f"; {counted(duplicates, 'clip')} already there"
    return summary
