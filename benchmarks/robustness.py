"""Closed-set error on LibriSpeech's same-3s when the audio is stored, sent or recorded in another way."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from accuracy import LIBRI, PEERS
from speech import (
    RATE,
    by_speaker,
    by_telephone,
    changed,
    decoded,
    encoded,
    samples_of,
    wav,
    with_noise,
    with_reverberation,
)
from teams import enrolled, names_given
from timing import Report
from voxfactor import Clip, Speakers
from voxfactor.parallel import ordered_map

TRIALS = "librispeech/same-3s"
COPIES = {
    "FLAC, 44.1 kHz": ("flac", "flac", 44100),
    "WAV, 24 bit, 96 kHz": ("wav", "pcm_s24le", 96000),
    "WAV, mu-law, 16 kHz": ("wav", "pcm_mulaw", 16000),
    "WAV, 8 bit, 22.05 kHz": ("wav", "pcm_u8", 22050),
    "MP3, 128 kbit/s, 44.1 kHz": ("mp3", "libmp3lame", 44100, 128_000),
    "M4A, 96 kbit/s, 48 kHz": ("ipod", "aac", 48000, 96_000),
    "Opus in WebM, 48 kbit/s": ("webm", "libopus", 48000, 48_000),
}


def error(team: Speakers, audio) -> float:
    given = names_given(team, [Clip(each, sample_rate=RATE) for each in audio], closed_set=True)
    return 100 * np.mean(given != decoded(TRIALS)[0])


def upsampled(file: bytes) -> bytes:
    return wav(samples_of(file))


def run(report: Report) -> None:
    (truths, signals), enrolment = decoded(TRIALS), by_speaker(LIBRI)
    with (
        tempfile.TemporaryDirectory() as scratch,
        Speakers.open(enrolled(LIBRI)) as team,
        Speakers.open(Path(scratch, "telephone.db")) as narrow,
    ):
        report.note("The clips as they are", f"{(clean := error(team, signals)):.2f}%")
        for name, form in COPIES.items():
            copies = ordered_map(partial(lambda form, samples: encoded(samples, *form), form), signals)
            report.at_most(name, error(team, copies), clean + 1, "%")

        list(narrow.enroll_clips(Clip(by_telephone(own[0]), name) for name, own in enrolment.items()))
        calls = [by_telephone(samples) for samples in signals]
        report.note("Telephone against telephone", f"{(matched := error(narrow, calls)):.2f}%")
        report.at_most("Telephone against wideband enrolment", error(team, calls), 1.5 * matched, "%")
        report.at_most("The same, upsampled to 16 kHz", error(team, map(upsampled, calls)), 1.5 * matched, "%")
        report.at_most("Wideband against telephone enrolment", error(narrow, signals), 1.5 * matched, "%")

        for name, change in (("Pink noise at 10 dB", with_noise), ("Reverberation", with_reverberation)):
            trials, names = changed(signals, change), np.array(list(enrolment))
            theirs = {
                peer: 100 * np.mean(names[score(list(enrolment.values()), trials).argmax(1)] != truths)
                for peer, score in PEERS.items()
            }
            ours, most = error(team, trials), min(theirs["scikit-learn"], theirs["Resemblyzer"])
            listed = ", ".join(f"{peer} {value:.1f}" for peer, value in theirs.items())
            report.row(name, f"{ours:.1f}%", listed, "", "fewer than the first two", ours < most)
