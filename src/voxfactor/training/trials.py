"""Calibration trials: background speakers are enrolled from a part of their speech, and tried on the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import SAMPLE_RATE, Clip, clip_blocks
from voxfactor.backends.embedding import CROP_FRAMES, Scale
from voxfactor.backends.network import Network
from voxfactor.backends.protocol import VoiceModel
from voxfactor.errors import SourceError
from voxfactor.features.bands import Band, Filterbanks
from voxfactor.parallel import ordered_map
from voxfactor.recognition.enrolled import Enrolled
from voxfactor.recognition.fusion import Scores
from voxfactor.recognition.settings import fused_backends
from voxfactor.training.augment import Augmentation, at_speed, augmented, equalised

_MOST_SAMPLES = 40 * SAMPLE_RATE
_FEWEST_VOICES = 10
_ENROLMENT_SECONDS = (4.0, 24.0)
_MOST_ENROLLED_SHARE = 0.75
_TRIALS_EACH = 6
_TRIAL_LOG_FRAMES = (np.log(50), np.log(700))
_FEWEST_FRAMES = 20
# A voice is not quite the same on another day, and a corpus has few speakers on two.
_DRIFT = 0.025

_MILD = Augmentation(reverberation=0.2, noise=0.3, codec=0, noise_db=(25, 45), equaliser_db=2.0)
_HARSH = Augmentation(reverberation=0.5, noise=0.8, codec=0.05, noise_db=(5, 25))
_SHARED = Augmentation(reverberation=0, noise=1, codec=0, noise_db=(30, 40))


class Condition(IntEnum):
    SAME_RECORDING = 0
    ANOTHER_DAY = 1
    NOISY_ROOM = 2
    SHARED_MICROPHONE = 3


@dataclass(frozen=True, eq=False)
class TrialSet:
    """n clips against S speakers, with each clip's speaker. Any embedding scores are on the set's own `scale`."""

    condition: Condition
    scores: Scores
    truths: Array
    scale: Scale

    def on_scale(self, mean: float, deviation: float) -> "TrialSet":
        """With the embedding scores on one scale for all sets, as those of a familiar model are."""
        cosines = {name: self.scores.values[name] * self.scale[1] + self.scale[0] for name in CROP_FRAMES}
        values = {**self.scores.values, **{name: (each - mean) / deviation for name, each in cosines.items()}}
        return replace(self, scores=replace(self.scores, values=values), scale=(mean, deviation))


def recordings_of(speakers: Sequence[Sequence[Clip]]) -> list[Array]:
    """The start of each one's clips, joined. Too few speakers are joined by their copies at other speeds."""

    def start(clips: Sequence[Clip]) -> Array:
        samples = np.empty(0, np.float32)
        for block in (block for clip in clips for block in clip_blocks(clip)):
            if len(samples := np.concatenate([samples, block])) >= _MOST_SAMPLES:
                break
        return samples[:_MOST_SAMPLES]

    recordings = list(ordered_map(start, speakers))
    speeds = (0.88, 1.12, 0.78, 1.25) if len(recordings) < _FEWEST_VOICES else ()
    return recordings + [at_speed(samples, speed) for speed in speeds for samples in recordings]


def _staged(samples: Array, condition: Condition, random: np.random.Generator, shared_seed: int) -> tuple[Array, Array]:
    """A speaker's enrolment, and other speech of theirs in the condition."""
    if condition is Condition.SHARED_MICROPHONE:
        samples = augmented(equalised(samples), np.random.default_rng(shared_seed), _SHARED)
    cut = int(min(SAMPLE_RATE * random.uniform(*_ENROLMENT_SECONDS), _MOST_ENROLLED_SHARE * len(samples)))
    enrolment, rest = samples[:cut], samples[cut:]
    if condition in (Condition.ANOTHER_DAY, Condition.NOISY_ROOM):
        rest = at_speed(rest, round(1 + random.uniform(-_DRIFT, _DRIFT), 3))
        rest = augmented(rest, random, _MILD if condition is Condition.ANOTHER_DAY else _HARSH)
    return enrolment, rest


def trial_sets(
    models: Mapping[str, VoiceModel],
    recordings: Sequence[Array],
    condition: Condition,
    seed: int,
    network: Network | None,
) -> dict[Band, TrialSet]:
    """Enrol everyone from the start of their samples, and try crops of the rest against all of them."""
    front_end = Filterbanks(taper=network.taper if network else None)
    backends = {band: fused_backends(band, models[band], network) for band in Band}

    def prepare(index: int) -> tuple[dict[str, bytes], list[Array]] | None:
        random = np.random.default_rng([seed, condition, index])
        enrolment, rest = (
            front_end.extract(each, SAMPLE_RATE) for each in _staged(recordings[index], condition, random, seed)
        )
        if min(len(enrolment), len(rest)) < _FEWEST_FRAMES:
            return None
        lengths = np.minimum(np.exp(random.uniform(*_TRIAL_LOG_FRAMES, _TRIALS_EACH)).astype(int), len(rest))
        crops = [
            rest[start:][:length]
            for start, length in zip(random.integers(len(rest) - lengths + 1), lengths, strict=True)
        ]
        return {each.key: each.enroll(enrolment) for band in Band for each in backends[band]}, crops

    speakers = [*filter(None, ordered_map(prepare, range(len(recordings))))]
    if len(speakers) < 2:
        raise SourceError("calibrating a background model needs speakers with a few seconds of speech each")
    voiceprints = {key: [each[key] for each, _ in speakers] for key in speakers[0][0]}
    everyone, truths = np.ones((_TRIALS_EACH, len(speakers)), bool), np.arange(len(speakers)).repeat(_TRIALS_EACH)

    def trial_set(enrolled: Enrolled) -> TrialSet:
        def values(batch: list[Array]) -> Mapping[str, Array]:
            quick = enrolled.scored(enrolled.conditions(batch), batch, everyone, costly=False)
            return enrolled.scored(quick, batch, everyone, costly=True).values

        parts = list(ordered_map(values, (crops for _, crops in speakers)))
        scores = enrolled.conditions([crop for _, crops in speakers for crop in crops])
        scores = replace(scores, values={name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
        return TrialSet(condition, scores, truths, enrolled.galleries["embedding"][1] if network else (0, 1))

    return {band: trial_set(Enrolled(backends[band], voiceprints)) for band in Band}
