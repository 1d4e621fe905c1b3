"""One clip from a cold start, and clips in bulk on one core, beside the peers."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import peers
from speech import RATE, by_speaker, decoded, wav
from teams import ENGINES, enrolled
from timing import Report, best_seconds, process, voxfactor
from voxfactor import Speakers, workers

LIBRI = "librispeech/enroll-21s"
RESEMBLYZER = """
import sys
from resemblyzer import VoiceEncoder, preprocess_wav
VoiceEncoder("cpu", verbose=False).embed_utterance(preprocess_wav(sys.argv[1]))
"""


def with_peer(peer, voices: np.ndarray, paths: list[Path]) -> None:
    import soundfile

    for path in paths:
        (voices @ peer()(soundfile.read(path, dtype="float32")[0])).argmax()


def run(report: Report) -> None:
    report.limit("`voxfactor --help`", min(voxfactor("--help")[0] for _ in range(5)), 0.25)
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, f"{index}.wav") for index in range(60)]
        for path, samples in zip(paths, decoded("librispeech/cross-3s")[1][::13], strict=False):
            path.write_bytes(wav(samples[: 3 * RATE]))
        peer = {"Resemblyzer": min(process(sys.executable, "-c", RESEMBLYZER, paths[0])[0] for _ in range(2))}
        ours = min(voxfactor("identify", enrolled(LIBRI), paths[0])[0] for _ in range(5))
        report.race("`identify` one clip among 73, from cold", "s", ours, peer, {"Resemblyzer": 3})

        rivals = {
            "built in": ("Resemblyzer", peers.resemblyzer, 3),
            "with CAM++": ("sherpa-onnx", peers.sherpa, 1 / 1.2),
        }
        for engine, (name, peer, target) in rivals.items():
            voices = peers.centroids(peer, list(by_speaker(LIBRI).values()))
            theirs = best_seconds(partial(with_peer, peer, voices, paths), 2)
            with Speakers.open(enrolled(LIBRI, ENGINES[engine])) as team, workers(jobs=1):
                ours = best_seconds(lambda team=team: list(team.identify_clips(paths)), 3)
            work, each = f"Decode and identify a 3 s WAV among 73, one core, {engine}", 1e3 / len(paths)
            report.race(work, "ms", each * ours, {name: each * theirs}, {name: round(target, 2)})
