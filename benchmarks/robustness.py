"""LibriSpeech's same-3s when the audio is stored or sent in another way, with the held-out speakers enrolled."""

import tempfile
from functools import partial

import numpy as np
from scipy.signal import resample

from accuracy import LIBRI
from speech import by_speaker, by_telephone, decoded, encoded, half_of, samples_of, wav
from teams import enrolled, names_given, only
from timing import Report
from voxfactor import Clip, Speakers
from voxfactor.parallel import ordered_map

TRIALS = "librispeech/same-3s"


def upsampled(method: str, samples: np.ndarray) -> bytes:
    """A telephone call, whose 8 kHz were raised to 16."""
    call = samples_of(by_telephone(samples))
    narrow = resample(call, len(call) // 2)
    raised = {"well": call, "linearly": np.interp(np.arange(len(call)) / 2, np.arange(len(narrow)), narrow)}
    return wav(raised.get(method, narrow.repeat(2)).astype(np.float32))


FORMS = {
    "FLAC, 44.1 kHz": ("flac", "flac", 44100),
    "MP3, 128 kbit/s, 48 kHz": ("mp3", "libmp3lame", 48000, 128_000),
    "WAV, 11.025 kHz": ("wav", "pcm_s16le", 11025),
    "WAV, 12 kHz": ("wav", "pcm_s16le", 12000),
    "WAV, 8 kHz": ("wav", "pcm_s16le", 8000),
    "WAV, 8 bits, 22.05 kHz": ("wav", "pcm_u8", 22050),
    "MP3, 32 kbit/s, 44.1 kHz": ("mp3", "libmp3lame", 44100, 32_000),
    "MP3, 24 kbit/s, 16 kHz": ("mp3", "libmp3lame", 16000, 24_000),
    "MP3, 16 kbit/s, 16 kHz": ("mp3", "libmp3lame", 16000, 16_000),
    "M4A, 24 kbit/s, 24 kHz": ("ipod", "aac", 24000, 24_000),
    "Opus, 16 kbit/s": ("webm", "libopus", 48000, 16_000),
}
CHANGES = {
    "As they are": wav,
    **{name: partial(lambda form, samples: encoded(samples, *form), form) for name, form in FORMS.items()},
    **{f"Telephone, upsampled {how}": partial(upsampled, how) for how in ("well", "linearly", "by repeating samples")},
}


def judge(report: Report, work: str, team: Speakers, change) -> None:
    truths, signals = decoded(TRIALS)
    given, known = names_given(team, list(ordered_map(change, signals))), np.isin(truths, team.names)
    right, named = 100 * np.mean(given[known] == truths[known]), 100 * np.mean(given[known] != "")
    found = f"{right:.1f}% named rightly, {named - right:.1f}% wrongly"
    strangers = f"{100 * np.mean(given[~known] != ''):.1f}% of strangers"
    report.row(work, found, "", strangers, "80% and 3%", right >= 80 and named - right <= 3)


def run(report: Report) -> None:
    with tempfile.TemporaryDirectory() as scratch, only(enrolled(LIBRI), half_of(LIBRI), scratch) as team:
        for name, change in CHANGES.items():
            judge(report, name, team, change)
    with Speakers.open(":memory:") as team:
        list(team.enroll_clips(Clip(by_telephone(by_speaker(LIBRI)[name][0]), name) for name in half_of(LIBRI)))
        judge(report, "Enrolled by telephone, and heard so", team, by_telephone)
        judge(report, "Enrolled by telephone, and heard in full", team, wav)
