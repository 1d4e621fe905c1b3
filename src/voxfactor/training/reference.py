"""Training the reference model that ships in the package."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import Clip, clip_blocks
from voxfactor.corpus.sources import split_named
from voxfactor.embedding.network import Network
from voxfactor.features.bands import Band
from voxfactor.progress import log_error, silent
from voxfactor.recognition.listening import SAMPLE_RATE
from voxfactor.recognition.reference import Reference
from voxfactor.recognition.voiceprints import BandModel
from voxfactor.training.background import read_segments
from voxfactor.training.bands import PLAN, band_models
from voxfactor.training.calibrating import calibrated
from voxfactor.training.rehearsal import Rehearsal, Scene, rehearse

# Neighbours in a list tend to share a corpus, so a group of them makes harder rivals than a random one.
_N_GROUPS = 6
_N_FOLDS = 3


def train_reference(clips: Sequence[Clip], network: Network) -> Reference:
    """From some hundreds of speakers with 20 s each. The `network` teaches how to weigh any model's embeddings."""
    models = fold_models(clips)
    return assembled(models, *rehearsed(models, clips, network), network)


def fold_models(clips: Sequence[Clip]) -> dict[Band, list[BandModel]]:
    """The model of everyone, and then one without each fold."""
    clean = read_segments(clips, replace(PLAN, speeds=(1.0,), n_settings=1), silent, log_error)
    speech = read_segments(clips, PLAN, silent, log_error)
    groups = np.array_split(np.arange(speech.n_speakers), _N_GROUPS)
    folds = [np.empty(0), *(np.concatenate(groups[fold::_N_FOLDS]) for fold in range(_N_FOLDS))]
    return {band: band_models(clean, speech, band, folds) for band in Band}


def rehearsed(
    models: dict[Band, list[BandModel]], clips: Sequence[Clip], network: Network
) -> tuple[list[dict[Band, Rehearsal]], list[dict[Band, Rehearsal]]]:
    """Without and with the network. Each group meets the eigenspace that did not see it."""
    firsts: dict[str, Clip] = {}
    for name, clip in split_named(clips)[0]:
        firsts.setdefault(name, clip)
    speakers, builtin, embedded = list(firsts.values()), [], []
    for index, group in enumerate(np.array_split(np.arange(len(speakers)), _N_GROUPS)):
        unseen = {band: each[1 + index % _N_FOLDS] for band, each in models.items()}
        recordings: list[Array] = [np.concatenate([*clip_blocks(speakers[member], SAMPLE_RATE)]) for member in group]
        for scene in Scene:
            builtin.append(rehearse(unseen, recordings, scene, index, 6))
            if scene is Scene.SHARED_MICROPHONE or (index % _N_FOLDS + scene) % 2 == 0:  # a network is slow
                embedded.append(rehearse(unseen, recordings[::2], scene, index, 5, network))
    return builtin, embedded


def assembled(
    models: dict[Band, list[BandModel]],
    builtin: list[dict[Band, Rehearsal]],
    embedded: list[dict[Band, Rehearsal]],
    network: Network,
) -> Reference:
    calibrations, scales = {}, {}
    for band in Band:
        mean, deviation = scales[band] = tuple(np.mean([each[band].scale or () for each in embedded], axis=0).tolist())
        calibrations[band, False] = calibrated([each[band] for each in builtin], 2)
        calibrations[band, True] = calibrated([each[band].rescaled(mean, deviation) for each in embedded], 4)
    return Reference.of({band: each[0] for band, each in models.items()}, calibrations, {network.file.digest: scales})
