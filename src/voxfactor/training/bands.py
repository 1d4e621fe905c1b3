"""The default recogniser's models of each band, from everyone and from all but each fold of speakers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from voxfactor.arrays import Array
from voxfactor.choices import Method
from voxfactor.eigenvoice.building import Population, all_weights, pca
from voxfactor.eigenvoice.reductions import population_of
from voxfactor.eigenvoice.scatter import Plda
from voxfactor.features.bands import Band, TwoBands
from voxfactor.recognition.background import as_stored
from voxfactor.recognition.voiceprints import PLACING_PRIOR, BandModel
from voxfactor.training.augment import Augmentation
from voxfactor.training.background import Plan, Segments, pooled_mixture

PLAN = Plan(TwoBands(), augmentation=Augmentation(telephone=0, noise_db=(5, 40)))

_PRIOR_COMPONENTS = 16
_PRIOR_FACTORS = {Band.WIDE: 20, Band.TELEPHONE: 16}
_VOICES = {Band.WIDE: 200, Band.TELEPHONE: 128}
_SAMPLE_FRAMES = 400_000


def _stretches(speech: Segments, band: Band) -> Iterator[Array]:
    return (band.cepstra(speech.frames[slice(*bounds)]) for bounds in pairwise(speech.bounds))


def _sample(speech: Segments, band: Band) -> Array:
    step = -(-len(speech.frames) // _SAMPLE_FRAMES)
    return np.concatenate([each[index % step :: step].copy() for index, each in enumerate(_stretches(speech, band))])


def band_models(clean: Segments, speech: Segments, band: Band, left_out: Sequence[Array]) -> list[BandModel]:
    """One model for each set of speakers, by index, whom its eigenspace must not see.

    The prior learns from the `clean` speech alone, since a speaker's own mixture has no use for noisy components.
    """
    prior_plan = replace(PLAN, method=Method.MFA, n_components=_PRIOR_COMPONENTS, n_factors=_PRIOR_FACTORS[band])
    prior, aligning = pooled_mixture(_sample(clean, band), prior_plan), pooled_mixture(_sample(speech, band), PLAN)
    rows = population_of(aligning, _stretches(speech, band)).rows[0 : len(speech.voices)]
    models = []
    for speakers in left_out:
        seen = ~np.isin(speech.speakers, speakers)
        population = Population(aligning, rows[seen])
        space = as_stored(pca(population, min(_VOICES[band], int(seen.sum()) - 1)))
        plda = Plda.fit(all_weights(space, population, PLACING_PRIOR), speech.voices[seen])
        models.append(BandModel(band, prior, space, plda))
    return models
