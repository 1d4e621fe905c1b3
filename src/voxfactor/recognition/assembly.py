"""A recogniser from everyone's voiceprints, with an embedding model trusted as far as its scale is known."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from voxfactor.arrays import Array
from voxfactor.embedding.network import Network
from voxfactor.features.bands import Band
from voxfactor.recognition.gallery import Gallery, Prints
from voxfactor.recognition.recogniser import Recogniser, Roster
from voxfactor.recognition.reference import Reference
from voxfactor.recognition.strangers import Strangers

_FEWEST_VOICES_FOR_A_SCALE = 8


def assemble(
    names: Sequence[str],
    bands: Mapping[Band, tuple[Array, Prints]],
    reference: Reference,
    network: Network | None,
    strangers: Strangers | None = None,
) -> Recogniser:
    """Each band has its people's indices among the names, and their voiceprints."""
    scales = reference.familiar.get(network.file.digest, strangers.scales if strangers else {}) if network else {}
    rosters, lacking = {}, 0
    for band, (people, prints) in bands.items():
        scale = scales.get(band)
        if not scale and len(people) < _FEWEST_VOICES_FOR_A_SCALE:
            scale = next(iter(reference.familiar.values()))[band]  # near enough to rank by
            lacking = max(lacking, _FEWEST_VOICES_FOR_A_SCALE - len(people) if len(people) else 0)
        rosters[band] = Roster(Gallery(reference.bands[band], prints, scale), people)
    if network and lacking:
        logging.getLogger(__name__).warning(
            "%s: there are too few voices to calibrate this model, so it ranks the speakers while the built-in evidence"
            " turns strangers away. Enrol %d more, or run 'voxfactor calibrate' on other people's audio.",
            *(network.file.source, lacking),
        )
    everyone = np.ones(len(names), bool)
    return Recogniser(names, rosters, reference, everyone, network, network is not None and not lacking, strangers)
