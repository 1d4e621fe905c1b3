"""The default microphone. Nothing else imports sounddevice."""

from collections.abc import Iterator

from voxfactor.arrays import Array
from voxfactor.audio.decode import Converter
from voxfactor.errors import AudioError, needing_extra

_READS_PER_SECOND = 10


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
            converter = Converter(rate, target_rate)
            while True:
                yield converter.push(device.read(rate // _READS_PER_SECOND)[0])
    except sounddevice.PortAudioError as error:
        raise AudioError(f"no input device can be read ({error.args[0]})", "the microphone") from error
