"""From a corpus to a background model: each band's UBM, eigenspace, PLDA and cohorts, and then the calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import SAMPLE_RATE, Clip
from voxfactor.backends.protocol import VoiceModel
from voxfactor.choices import Method, Reduction
from voxfactor.eigenvoice.building import all_weights
from voxfactor.eigenvoice.reductions import build_space, population_of
from voxfactor.eigenvoice.scatter import Plda
from voxfactor.eigenvoice.space import Eigenspace
from voxfactor.errors import SettingsError
from voxfactor.features.bands import N_FEATURES, Band, features_of
from voxfactor.features.utterances import Utterance, utterance_of
from voxfactor.mixture.em import Recipe, fit
from voxfactor.mixture.kinds import FactoredKind
from voxfactor.mixture.model import Mixture
from voxfactor.parallel import ordered_map
from voxfactor.progress import tracked
from voxfactor.recognition.background import CORPUS, Background, bundled_background
from voxfactor.recognition.settings import fused_backends, kind_of
from voxfactor.training.calibrating import adapted
from voxfactor.training.corpus import FRONT_END, Segments, read_segments
from voxfactor.training.trials import Condition, Person, changed, trial_sets

_SAMPLE_FRAMES = 400_000
_ITERATIONS, _ADAPTATION_ITERATIONS = 20, 3
_UBM_COMPONENTS = 16
_UBM_FACTORS = {Band.WIDE: 20, Band.TELEPHONE: 16}
_SPACE_FACTORS = 12
_VOICES = {Band.WIDE: 200, Band.TELEPHONE: 128}
_PRIOR_STRENGTH = 0.3
_COHORT_VOICES, _COHORT_SAMPLES = 800, 5 * SAMPLE_RATE
_MOST_TRIED_SPEAKERS, _TRIED_SHARE = 60, 0.15
# A smaller corpus gives a poor eigenspace and cohort, so it only adapts the bundled model.
_ENOUGH_SPEAKERS, _ENOUGH_SECONDS_EACH = 300, 15


@dataclass(frozen=True)
class Plan:
    """How to train. `method` and `n_components` describe the eigenspace's mixture.

    `n_voices` of None takes as many eigenvoices as the speakers allow, up to 200 in the wide band and 128 in the other.
    """

    method: Method = Method.MFA_SHARED_NOISE
    n_components: int = 64
    n_voices: int | None = None
    reduction: Reduction = Reduction.TOTAL
    augment: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        kind_of(self.method, 1)  # refuses what is no kind of mixture, before the long work


def _in_band(speech: Segments, chosen: Array, band: Band) -> Array:
    """The wide band leaves out narrow speech, unless that is most of the corpus."""
    return chosen & speech.is_wide if band is Band.WIDE and speech.is_wide[chosen].mean() > 0.5 else chosen


def _sample(speech: Segments, chosen: Array, band: Band) -> Array:
    step = -(-np.diff(speech.spans[chosen]).sum() // _SAMPLE_FRAMES)
    segments = enumerate(speech.speech(chosen))
    return np.concatenate([features_of(each, band)[index % step :: step].copy() for index, each in segments])


def _ubm(speech: Segments, chosen: Array, band: Band, seed: int, prior: Mixture | None = None) -> Mixture:
    """From the original speech alone, since a speaker's own mixture has no use for noisy components.

    A `prior` counts as much as the sample that it came from.
    """
    strength, n_iterations = (_SAMPLE_FRAMES / _UBM_COMPONENTS, _ADAPTATION_ITERATIONS) if prior else (1, _ITERATIONS)
    recipe = Recipe(FactoredKind(_UBM_FACTORS[band]), _UBM_COMPONENTS, n_iterations, prior_strength=strength, seed=seed)
    frames = _sample(speech, _in_band(speech, chosen & speech.is_original, band), band)
    return fit(frames, recipe, background=prior).mixture


def _eigenspace(speech: Segments, chosen: Array, band: Band, plan: Plan) -> VoiceModel:
    kind, chosen = kind_of(plan.method, _SPACE_FACTORS), _in_band(speech, chosen, band)
    recipe = Recipe(kind, plan.n_components, _ITERATIONS, prior_strength=1, seed=plan.seed)
    mixture = fit(_sample(speech, chosen, band), recipe).mixture
    population = population_of(mixture, (features_of(each, band) for each in speech.speech(chosen)))
    voices = np.unique(speech.voices[chosen], return_inverse=True)[1]
    n_voices = min(plan.n_voices or _VOICES[band], int(voices.max()), mixture.means.size)
    space = build_space(population, voices, n_voices, plan.reduction, plan.seed)
    space = Eigenspace(mixture, _as_stored(space.voices))
    return VoiceModel(space, Plda.fit(all_weights(space, population, _PRIOR_STRENGTH), voices), _PRIOR_STRENGTH)


def _as_stored(array: Array) -> Array:
    return array.astype(np.float16).astype(np.float32)


def with_cohorts(
    models: Mapping[str, VoiceModel],
    network: bytes,
    speakers: Sequence[Sequence[Clip]],
    noises: Sequence[Array],
    seed: int,
) -> dict[str, VoiceModel]:
    """A few seconds each of some hundreds of speakers, of whom a quarter are augmented and a quarter narrowed."""
    backends = [each for each in fused_backends(models, network, None) if not each.costly]

    def vectors(index: int) -> list[Array] | None:
        person = Person.split(speakers[index])
        samples = np.concatenate([*person.enrolment, *person.tests])[:_COHORT_SAMPLES]
        condition = (Condition.NOTHING, Condition.AUGMENTED, Condition.NOTHING, Condition.NARROWED)[index % 4]
        heard = utterance_of([changed(samples, condition, noises, np.random.default_rng([seed, index]))], FRONT_END)
        return [each.extract([heard.speech])[0] for each in backends] if isinstance(heard, Utterance) else None

    chosen = np.random.default_rng(seed).permutation(len(speakers))[:_COHORT_VOICES].tolist()
    cohorts = dict(
        zip(backends, map(np.array, zip(*filter(None, ordered_map(vectors, chosen)), strict=True)), strict=True)
    )
    return {
        band: replace(model, cohorts={each.name: _as_stored(cohorts[each]) for each in backends if each.output == band})
        for band, model in models.items()
    }


def fitted_models(speech: Segments, chosen: Array, plan: Plan) -> dict[str, VoiceModel]:
    """Each band's, from the `chosen` segments. They have no cohorts yet."""
    return {
        band: replace(_eigenspace(speech, chosen, band, plan), ubm=_ubm(speech, chosen, band, plan.seed))
        for band in tracked("Fitting", Band, len(Band))
    }


def train_background(clips: Sequence[Clip], plan: Plan | None = None) -> Background:
    """Train on named clips. One that cannot be used is logged, and the rest are trained on.

    The network and the fusion are the bundled model's, whose thresholds are raised as far as this corpus needs.
    """
    plan, base = plan or Plan(), bundled_background()
    speech = read_segments(clips, plan.augment, (), plan.seed)
    most = min(len(np.unique(speech.voices)) - 1, plan.n_components * N_FEATURES[Band.WIDE])
    if (plan.n_voices or 0) > most:
        raise SettingsError(f"this speech and mixture give at most {most} eigenvoices, not {plan.n_voices}")
    n_speakers = len(speech.clips)
    # Trials are among neighbours in the list, who tend to share a microphone and so make hard rivals.
    if n_speakers >= _ENOUGH_SPEAKERS and speech.seconds >= _ENOUGH_SECONDS_EACH * n_speakers:
        n_tried = min(round(_TRIED_SHARE * n_speakers), _MOST_TRIED_SPEAKERS)
        models = fitted_models(speech, speech.speakers >= n_tried, plan)
        models = with_cohorts(models, base.network, speech.clips[n_tried:], (), plan.seed)
        for band, model in models.items():  # the network is the same, and the calibration expects its cohort
            models[band] = replace(model, cohorts={**base.models[band].cohorts, "plda": model.cohorts["plda"]})
        trust = 1.0
    else:
        trust = min(n_speakers / _MOST_TRIED_SPEAKERS, 1)
        n_tried, everything, models = _MOST_TRIED_SPEAKERS, speech.speakers >= 0, {}
        for band in tracked("Fitting", Band, len(Band)):
            models[band] = replace(
                base.models[band], ubm=_ubm(speech, everything, band, plan.seed, base.models[band].ubm)
            )
            models[CORPUS + band] = _eigenspace(speech, everything, band, plan)

    people = list(ordered_map(Person.split, speech.clips[:n_tried]))
    conditions = {Condition.NOTHING: (Condition.NOTHING, Condition.SHORTENED)}
    sets = [*trial_sets([*fused_backends(models, base.network, None)], FRONT_END, people, conditions, (), plan.seed)]
    calibrations = adapted(base.calibrations, sets, trust, plan.seed)
    provenance = {"speakers": n_speakers, "seconds": round(speech.seconds), "plan": repr(plan)}
    return Background.of(models, base.network, calibrations, base.familiar, provenance)
