"""Rehearsed enrolments and trials of background speakers, which give the evidence that calibration learns from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from voxfactor.arrays import Array
from voxfactor.embedding.network import Network, front_end_for
from voxfactor.features.bands import Band
from voxfactor.parallel import ordered_map
from voxfactor.recognition.gallery import EMBEDDING, MIXTURE, Gallery, Prints, probe_of
from voxfactor.recognition.listening import SAMPLE_RATE
from voxfactor.recognition.voiceprints import BandModel, Voiceprint
from voxfactor.training.augment import Augmentation, at_speed, augmented, equalised

_ENROLMENT_SECONDS = (4.0, 24.0)
_MOST_ENROLLED_SHARE = 0.75
_TRIAL_FRAMES = (50, 700)
_FEWEST_FRAMES = 20
# A voice is not quite the same on another day, and the corpus has few speakers on two.
_DRIFT = 0.025

_MILD = Augmentation(reverberation=0.2, noise=0.3, telephone=0, codec=0, noise_db=(25, 45), equaliser_db=2.0)
_HARSH = Augmentation(reverberation=0.5, noise=0.8, telephone=0, codec=0.05, noise_db=(5, 25))
_SHARED = Augmentation(reverberation=0, noise=1, telephone=0, codec=0, noise_db=(30, 40))


class Scene(IntEnum):
    SAME_RECORDING = 0
    ANOTHER_DAY = 1
    NOISY_ROOM = 2
    SHARED_MICROPHONE = 3


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """n clips against S speakers. `evidence` is (n, S, columns), and `truths` has each clip's speaker."""

    scene: Scene
    evidence: Array
    truths: Array
    clip_frames: Array
    ranges_db: Array
    enrolled_frames: Array
    scale: tuple[float, float] | None

    def rescaled(self, mean: float, deviation: float) -> "Rehearsal":
        """With cosines on one scale for all rehearsals, as a familiar model's are, and not on this one's own."""
        assert self.scale
        evidence = self.evidence.copy()
        evidence[..., EMBEDDING] = (evidence[..., EMBEDDING] * self.scale[1] + self.scale[0] - mean) / deviation
        return replace(self, evidence=evidence, scale=(mean, deviation))


def _staged(samples: Array, scene: Scene, random: np.random.Generator, shared_seed: int) -> tuple[Array, Array]:
    """A speaker's enrolment, and other speech of theirs as the scene has it."""
    if scene is Scene.SHARED_MICROPHONE:
        samples = augmented(equalised(samples), np.random.default_rng(shared_seed), _SHARED)
    cut = int(min(SAMPLE_RATE * random.uniform(*_ENROLMENT_SECONDS), _MOST_ENROLLED_SHARE * len(samples)))
    enrolment, rest = samples[:cut], samples[cut:]
    if scene in (Scene.ANOTHER_DAY, Scene.NOISY_ROOM):
        rest = at_speed(rest, round(1 + random.uniform(-_DRIFT, _DRIFT), 3))
        rest = augmented(rest, random, _MILD if scene is Scene.ANOTHER_DAY else _HARSH)
    return enrolment, rest


def rehearse(
    models: Mapping[Band, BandModel],
    recordings: Sequence[Array],
    scene: Scene,
    seed: int,
    n_trials: int,
    network: Network | None = None,
) -> dict[Band, Rehearsal]:
    """Enrol everyone from the start of their samples, and try `n_trials` crops of the rest against all of them."""
    front_end = front_end_for(network)

    def prepare(index: int) -> tuple[dict[Band, Voiceprint], list[Array]]:
        random = np.random.default_rng([seed, scene, index])
        enrolment, rest = (
            front_end.extract(samples, SAMPLE_RATE) for samples in _staged(recordings[index], scene, random, seed)
        )
        lengths = np.minimum(
            np.exp(random.uniform(np.log(_TRIAL_FRAMES[0]), np.log(_TRIAL_FRAMES[1]), n_trials)).astype(int), len(rest)
        )
        starts = random.integers(len(rest) - lengths + 1)
        crops = [rest[start : start + length] for start, length in zip(starts, lengths, strict=True)]
        prints = {band: model.voiceprint(enrolment, network) for band, model in models.items()}
        return prints, crops if len(rest) >= _FEWEST_FRAMES else []

    prints, crops = zip(*ordered_map(prepare, range(len(recordings))), strict=True)
    truths = np.repeat(np.arange(len(crops)), [*map(len, crops)])

    def scored(band: Band) -> Rehearsal:
        gallery = Gallery(models[band], Prints.of(models[band], [own[band] for own in prints]))

        def trial(speech: Array) -> tuple[Array, int, float]:
            probe = probe_of(gallery.model, speech, network)
            evidence = gallery.quick_evidence(probe)
            evidence[:, MIXTURE] = gallery.mixture_evidence(probe, np.arange(len(gallery)))
            return evidence, probe.n_frames, probe.range_db

        trials = ordered_map(trial, (speech for own in crops for speech in own))
        evidence, clip_frames, ranges_db = map(np.array, zip(*trials, strict=True))
        scale = gallery.scale if network else None
        return Rehearsal(scene, evidence, truths, clip_frames, ranges_db, gallery.prints.n_frames, scale)

    return {band: scored(band) for band in models}
