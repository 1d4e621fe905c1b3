"""From a corpus to a background model: a pooled mixture, an eigenspace, and a model of what is not the voice.

Frames and counts are spooled to temporary files, so memory does not grow with the corpus.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import Clip, read_clips
from voxfactor.choices import Method, Reduction
from voxfactor.corpus.sources import split_named
from voxfactor.eigenvoice.building import all_weights
from voxfactor.eigenvoice.reductions import build_space, population_of, segments
from voxfactor.eigenvoice.scatter import Plda
from voxfactor.errors import NoSpeechError, SettingsError, SourceError, VoxfactorError
from voxfactor.features.front_end import FrontEnd
from voxfactor.features.mfcc import Mfcc
from voxfactor.mixture.em import Recipe, fit
from voxfactor.mixture.frames import Spool, TrainingFrames
from voxfactor.mixture.model import Mixture
from voxfactor.names import name_key
from voxfactor.progress import OnError, Progress, log_error, silent
from voxfactor.recognition.background import Background, as_stored
from voxfactor.recognition.listening import SAMPLE_RATE, SpeechCollector
from voxfactor.recognition.settings import kind_of
from voxfactor.training.augment import Augmentation, at_speed, augmented

_PIECE_SAMPLES = 30 * SAMPLE_RATE
_POOLED_FRAMES = 400_000
_POOLED_ITERATIONS = 20
_USUAL_VOICES = 160


@dataclass(frozen=True)
class Plan:
    """How to train. Each clip is heard at each of `speeds`, as another speaker, and in `n_settings` settings,
    of which the first is the original. `n_voices` of None takes as many as the speakers allow, up to 160."""

    front_end: FrontEnd = field(default_factory=lambda: Mfcc(30, deltas=True))
    method: Method = Method.MFA_SHARED_NOISE
    n_components: int = 64
    n_factors: int = 12
    n_voices: int | None = None
    reduction: Reduction = Reduction.TOTAL
    speeds: tuple[float, ...] = (1.0, 0.9, 1.1)
    n_settings: int = 3
    seed: int = 0
    augmentation: Augmentation = field(default_factory=Augmentation, repr=False)

    def __post_init__(self) -> None:
        kind_of(self.method, 1)  # refuses what is no kind of mixture, before the long work


@dataclass(frozen=True, eq=False)
class Segments:
    """Stretches of about 3 s, one after another in `frames`, with the index of each one's voice and speaker."""

    frames: Spool
    bounds: Array
    voices: Array
    speakers: Array
    n_speakers: int
    seconds: float


class _Augmenter:
    """Listens to one clip, and makes the features of its copies 30 s at a time."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._held = np.empty(0, np.float32)
        self._segments: list[tuple[int, Array]] = []
        self._n_samples = 0

    def push(self, samples: Array) -> None:
        self._n_samples += len(samples)
        self._held = np.concatenate([self._held, samples])
        while len(self._held) >= 2 * _PIECE_SAMPLES:
            self._copy(self._held[:_PIECE_SAMPLES])
            self._held = self._held[_PIECE_SAMPLES:]

    def finish(self) -> tuple[list[tuple[int, Array]], float]:
        """Each segment with the index of its speed, and the clip's seconds."""
        self._copy(self._held)
        if not self._segments:
            raise NoSpeechError(f"no speech found in {self._n_samples / SAMPLE_RATE:.1f} s of audio")
        return self._segments, self._n_samples / SAMPLE_RATE

    def _copy(self, samples: Array) -> None:
        if not len(self._speech(samples)):
            return
        random = np.random.default_rng([self._plan.seed, zlib.crc32(samples.tobytes())])
        for index, speed in enumerate(self._plan.speeds):
            voice = at_speed(samples, speed)
            for setting in range(self._plan.n_settings):
                speech = self._speech(augmented(voice, random, self._plan.augmentation) if setting else voice)
                self._segments += [(index, part) for part in segments(speech) if len(part)]

    def _speech(self, samples: Array) -> Array:
        collector = SpeechCollector(self._plan.front_end)
        collector.push(samples)
        try:
            return collector.finish()
        except NoSpeechError:
            return np.empty((0, self._plan.front_end.n_features), np.float32)


def read_segments(clips: Sequence[Clip], plan: Plan, progress: Progress, on_error: OnError) -> Segments:
    named, errors = split_named(clips)
    for error in errors:
        on_error(error)
    lengths: list[int] = []
    voices: list[tuple[str, int]] = []
    seconds = 0.0

    def frames() -> Iterator[Array]:
        nonlocal seconds
        results = read_clips([clip for _, clip in named], SAMPLE_RATE, lambda _: _Augmenter(plan))
        with progress("Reading and augmenting", len(named)) as advance:
            for (name, _), result in zip(named, results, strict=True):
                advance(1)
                if isinstance(result, VoxfactorError):
                    on_error(result)
                    continue
                seconds += result[1]
                for speed, segment in result[0]:
                    lengths.append(len(segment))
                    voices.append((name_key(name), speed))
                    yield segment
        if len({name for name, _ in voices}) < 2:
            raise SourceError("a background model needs the speech of two speakers at least, and hundreds to be good")

    spool = Spool(frames())
    speakers = _indices([name for name, _ in voices])
    return Segments(spool, np.cumsum([0, *lengths]), _indices(voices), speakers, int(speakers.max()) + 1, seconds)


def _indices(keys: Sequence[object]) -> Array:
    """Each key's place among the different keys, in order of appearance."""
    places = {key: index for index, key in enumerate(dict.fromkeys(keys))}
    return np.array([places[key] for key in keys])


def pooled_mixture(sample: Array, plan: Plan) -> Mixture:
    kind = kind_of(plan.method, min(plan.n_factors, sample.shape[1]))
    return fit(sample, Recipe(kind, plan.n_components, _POOLED_ITERATIONS, prior_strength=1, seed=plan.seed)).mixture


def train_background(
    clips: Sequence[Clip], plan: Plan | None = None, progress: Progress = silent, on_error: OnError = log_error
) -> Background:
    """Train on named clips. A clip that cannot be used goes to `on_error`, and the rest are trained on."""
    plan = plan or Plan()
    speech = read_segments(clips, plan, progress, on_error)
    most = min(int(speech.voices.max()), plan.n_components * plan.front_end.n_features)
    n_voices = plan.n_voices or min(most, _USUAL_VOICES)
    if n_voices > most:
        raise SettingsError(f"this speech and mixture give at most {most} eigenvoices, not {n_voices}")
    with progress("Fitting", 4) as advance:
        mixture = pooled_mixture(TrainingFrames(speech.frames, dense=False).subsample(_POOLED_FRAMES)[0], plan)
        advance(1)
        population = population_of(mixture, (speech.frames[slice(*bounds)] for bounds in pairwise(speech.bounds)))
        advance(1)
        space = as_stored(build_space(population, speech.voices, n_voices, plan.reduction, plan.seed))
        advance(1)
        plda = Plda.fit(all_weights(space, population, 1), speech.voices)
    provenance = {"speakers": speech.n_speakers, "seconds": round(speech.seconds), "plan": repr(plan)}
    return Background.of(plan.front_end, space, plda, provenance)
