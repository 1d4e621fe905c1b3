"""Which of a file's audio tracks are heard. Tracks are counted from 1."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import av
from av.container import InputContainer
from av.stream import Disposition

from voxfactor.errors import AudioError

_MOST_SKEW_SECONDS = 2.0  # between the tracks of a broadcast, which are stored in the order of time
_SIDE_TRACKS = {
    Disposition.comment: "commentary",
    Disposition.dub: "a dub",
    Disposition.visual_impaired | Disposition.descriptions: "an audio description",
    Disposition.hearing_impaired: "a mix for the hard of hearing",
    Disposition.karaoke | Disposition.lyrics | Disposition.clean_effects: "music or effects",
}


def heard_tracks(streams: Sequence[av.AudioStream], chosen: int | None, name: str) -> list[int]:
    """The one `chosen`, or else the main track and all that go with it, such as the other sides of a call."""
    if not streams:
        raise AudioError("the file has no audio track")
    if chosen is not None and not 1 <= chosen <= len(streams):
        raise AudioError(f"it has no audio track {chosen}, only {len(streams)}")
    if chosen is not None or len(streams) == 1:
        return [chosen or 1]
    main = min(streams, key=lambda each: (bool(_objection(each)), not each.disposition & Disposition.default))
    heard, left_out = [], []
    for number, stream in enumerate(streams, 1):
        languages = {_language(stream), _language(main)}
        objection = _objection(stream) or (f"in {stream.language}" if len(languages - {None}) > 1 else None)
        if stream is main or not objection:
            heard.append(number)
        else:
            left_out.append(f"{number} ({objection})")
    if left_out:
        logging.getLogger(__name__).warning(
            "%s: left out audio track %s; --track chooses another", name, " and ".join(left_out)
        )
    return heard


def check_simultaneous(container: InputContainer, numbers: Sequence[int]) -> None:
    """In joined broadcasts, a track that follows another can have the same timestamps."""
    latest: dict[int, float] = {}
    with suppress(av.FFmpegError):
        for packet in container.demux([container.streams.audio[number - 1] for number in numbers]):
            if packet.pts is None or packet.time_base is None:
                continue
            time = float(packet.pts * packet.time_base)
            if packet.stream_index not in latest and time < max(latest.values(), default=time) - _MOST_SKEW_SECONDS:
                raise AudioError("it joins recordings with different audio tracks; choose one with --track")
            latest[packet.stream_index] = time
            if len(latest) == len(numbers):
                return


def _objection(stream: av.AudioStream) -> str | None:
    if stream.codec_context is None:
        return "its codec cannot be decoded"
    return next((kind for flags, kind in _SIDE_TRACKS.items() if stream.disposition & flags), None)


def _language(stream: av.AudioStream) -> str | None:
    return None if stream.language in (None, "", "und") else str(stream.language).lower().partition("-")[0]
