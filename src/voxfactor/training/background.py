"""From a corpus to a background model: each band's UBM, eigenspace and PLDA, and then the fusion and calibration."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import Clip
from voxfactor.backends.network import Network
from voxfactor.backends.protocol import VoiceModel
from voxfactor.choices import Method, Reduction
from voxfactor.eigenvoice.building import all_weights
from voxfactor.eigenvoice.reductions import build_space, population_of
from voxfactor.eigenvoice.scatter import Plda
from voxfactor.eigenvoice.space import Eigenspace
from voxfactor.errors import SettingsError
from voxfactor.features.bands import N_FEATURES, Band, features_of
from voxfactor.mixture.em import Recipe, fit
from voxfactor.mixture.kinds import FactoredKind
from voxfactor.mixture.model import Mixture
from voxfactor.progress import tracked
from voxfactor.recognition.background import CORPUS, SCORE_SETS, Background, bundled_background
from voxfactor.recognition.settings import kind_of
from voxfactor.training.calibrating import adapted, calibrated
from voxfactor.training.corpus import Segments, read_segments
from voxfactor.training.trials import Condition, TrialSet, recordings_of, trial_sets

_SAMPLE_FRAMES = 400_000
_ITERATIONS, _ADAPTATION_ITERATIONS = 20, 3
_UBM_COMPONENTS = 16
_UBM_FACTORS = {Band.WIDE: 20, Band.TELEPHONE: 16}
_SPACE_FACTORS = 12
_VOICES = {Band.WIDE: 200, Band.TELEPHONE: 128}
_PRIOR_STRENGTH = 0.3
_N_FOLDS = 3
_GROUP_SPEAKERS = 84
_MOST_GROUPS = 6
# A smaller corpus gives a poor eigenspace and thresholds that let strangers in, so it only adapts the bundled model.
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


def _sample(speech: Segments, chosen: Array, band: Band) -> Array:
    step = -(-np.diff(speech.spans[chosen]).sum() // _SAMPLE_FRAMES)
    segments = enumerate(speech.speech(chosen))
    return np.concatenate([features_of(each, band)[index % step :: step].copy() for index, each in segments])


def _ubm(speech: Segments, chosen: Array, band: Band, seed: int, prior: Mixture | None = None) -> Mixture:
    """From the original speech alone, since a speaker's own mixture has no use for noisy components."""
    strength = (
        _SAMPLE_FRAMES / _UBM_COMPONENTS if prior else 1
    )  # a prior counts as much as the sample that it came from
    kind, n_iterations = FactoredKind(_UBM_FACTORS[band]), _ADAPTATION_ITERATIONS if prior else _ITERATIONS
    recipe = Recipe(kind, _UBM_COMPONENTS, n_iterations, prior_strength=strength, seed=seed)
    return fit(_sample(speech, chosen & speech.is_original, band), recipe, background=prior).mixture


def _eigenspace(speech: Segments, chosen: Array, band: Band, plan: Plan) -> VoiceModel:
    recipe = Recipe(
        kind_of(plan.method, _SPACE_FACTORS), plan.n_components, _ITERATIONS, prior_strength=1, seed=plan.seed
    )
    mixture = fit(_sample(speech, chosen, band), recipe).mixture
    population = population_of(mixture, (features_of(each, band) for each in speech.speech(chosen)))
    voices = np.unique(speech.voices[chosen], return_inverse=True)[1]
    n_voices = min(plan.n_voices or _VOICES[band], int(voices.max()), mixture.means.size)
    space = build_space(population, voices, n_voices, plan.reduction, plan.seed)
    space = Eigenspace(mixture, space.voices.astype(np.float16).astype(np.float32))  # as its file will round it
    return VoiceModel(space, Plda.fit(all_weights(space, population, _PRIOR_STRENGTH), voices), _PRIOR_STRENGTH)


def _models(speech: Segments, chosen: Array, plan: Plan, base: Background | None) -> dict[str, VoiceModel]:
    models = {band: base.models[band] if base else _eigenspace(speech, chosen, band, plan) for band in Band}
    return {band: replace(each, ubm=_ubm(speech, chosen, band, plan.seed, each.ubm)) for band, each in models.items()}


def _trials(
    speech: Segments,
    groups: Sequence[Array],
    folds: Sequence[Mapping[str, VoiceModel]],
    seed: int,
    network: Network | None,
) -> Iterator[tuple[str, dict[Band, TrialSet]]]:
    """Each group in each condition, with the name of the set of scores."""
    for index, group in enumerate(tracked("Running calibration trials", groups, len(groups))):
        recordings, fold = recordings_of([speech.clips[each] for each in group]), index % _N_FOLDS
        for condition in Condition:
            yield "builtin", trial_sets(folds[fold], recordings, condition, seed + index, None)
            # A network is slow, so it gets half of the speakers, and of most conditions.
            if network and (condition is Condition.SHARED_MICROPHONE or (fold + condition) % 2 == 0):
                yield "embedded", trial_sets(folds[fold], recordings[::2], condition, seed + index, network)


def train_background(clips: Sequence[Clip], plan: Plan | None = None, network: Network | None = None) -> Background:
    """Train on named clips. One that cannot be used is logged, and the rest are trained on.

    The `network` teaches how to weigh any model's embeddings. Without one, those weights are the bundled model's.
    """
    plan = plan or Plan()
    speech = read_segments(clips, plan.augment, plan.seed)
    most = min(len(np.unique(speech.voices)) - 1, plan.n_components * N_FEATURES[Band.WIDE])
    if (plan.n_voices or 0) > most:
        raise SettingsError(f"this speech and mixture give at most {most} eigenvoices, not {plan.n_voices}")
    n_speakers = len(speech.clips)
    enough = n_speakers >= _ENOUGH_SPEAKERS and speech.seconds >= _ENOUGH_SECONDS_EACH * n_speakers
    base = None if enough else bundled_background()

    # Calibration trials are among neighbours in the list, who tend to share a corpus and so make hard rivals.
    # Each group meets the models of a fold that has not heard it.
    n_groups = min(_MOST_GROUPS if n_speakers > _N_FOLDS * _GROUP_SPEAKERS else _N_FOLDS, n_speakers)
    groups = [group[:_GROUP_SPEAKERS] for group in np.array_split(np.arange(n_speakers), n_groups)]
    unheard = [np.concatenate(groups[fold::_N_FOLDS]) for fold in range(min(_N_FOLDS, n_groups))]
    heard = [~np.isin(speech.speakers, each) for each in (np.empty(0), *unheard)]
    models, *folds = tracked("Fitting", (_models(speech, chosen, plan, base) for chosen in heard), len(heard))
    if base:
        models |= {CORPUS + band: _eigenspace(speech, heard[0], band, plan) for band in Band}
    trials = list(_trials(speech, groups, folds, plan.seed, network))

    calibrations, scales = {} if network else dict(bundled_background().calibrations), {}
    for band, kind in product(Band, dict(trials)):
        sets = [each[band] for its_kind, each in trials if its_kind == kind]
        if kind == "embedded":
            scales[band] = mean, deviation = np.mean([each.scale for each in sets], axis=0).tolist()
            sets = [each.on_scale(mean, deviation) for each in sets]
        if base:
            trust = min(n_speakers / _ENOUGH_SPEAKERS, 1)
            calibrations[band, kind] = adapted(base.calibrations[band, kind], sets, trust, plan.seed)
        else:
            calibrations[band, kind] = calibrated(sets, SCORE_SETS[kind], plan.seed)
    familiar = {network.file.digest: scales} if network else bundled_background().familiar
    provenance = {"speakers": n_speakers, "seconds": round(speech.seconds), "plan": repr(plan)}
    return Background.of(models, calibrations, familiar, provenance)
