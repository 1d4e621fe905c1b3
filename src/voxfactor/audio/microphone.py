"""The default microphone. Nothing else imports sounddevice."""

import logging
import math
from collections.abc import Iterator

from voxfactor.arrays import Array
from voxfactor.audio.resample import Converter
from voxfactor.errors import AudioError, needing_extra

_READS_PER_SECOND = 10
_SECONDS_BETWEEN_NOTES = 10


def microphone_blocks(target_rate: int) -> Iterator[Array]:
    """Mono samples, for as long as they are taken."""
    try:
        with needing_extra("microphone"):
            import sounddevice
    except OSError as error:
        raise AudioError(
            "PortAudio is not installed; on Debian its package is libportaudio2", "the microphone"
        ) from error
    try:
        # At the device's own rate, since not every system resamples. Its buffer outlasts a slow decision.
        with sounddevice.InputStream(channels=1, dtype="float32", latency=0.5) as device:
            rate = round(device.samplerate)
            converter, seconds, told_at = Converter(rate, target_rate), 0.0, -math.inf
            while True:
                samples, overflowed = device.read(rate // _READS_PER_SECOND)
                if overflowed and seconds > told_at + _SECONDS_BETWEEN_NOTES:
                    told_at = seconds
                    logging.getLogger(__name__).warning(
                        "the microphone: its buffer overflowed at %.1f s, so sound was lost and later times are early",
                        seconds,
                    )
                seconds += len(samples) / rate
                yield converter.push(samples)
    except sounddevice.PortAudioError as error:
        raise AudioError(f"no input device can be read ({error.args[0]})", "the microphone") from error
