"""Fitting a database's thresholds to a user's own recordings of people who are not enrolled."""

import zlib
from collections.abc import Callable, Sequence

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import BATCH_CLIPS, Clip
from voxfactor.enrolment.loading import stored_settings
from voxfactor.errors import DatabaseError, SourceError
from voxfactor.features.bands import Band
from voxfactor.features.utterances import Utterance, map_utterances
from voxfactor.mce.tuning import even_pieces
from voxfactor.names import name_key
from voxfactor.parallel import batched
from voxfactor.progress import reporting, tracked
from voxfactor.recognition.calibration import Question
from voxfactor.recognition.impostors import Impostors
from voxfactor.recognition.recogniser import Recogniser
from voxfactor.store.database import Database
from voxfactor.store.tables import tables

_PIECE_FRAMES = 300
_MOST_CLIP_FRAMES = 60_000
_FEWEST_PIECES = 20
_CLAIMS_A_PIECE = 5
_MOST_RATES = 5000


def _measured(
    recogniser: Recogniser, clips: Sequence[Clip], measure: Callable[[list[Array]], Array]
) -> tuple[Array, list[Clip]]:
    """The rows that `measure` makes of the stretches of about 3 s, one for each, and the clips that could be used."""

    def rows(_: list[int], utterances: list[Utterance]) -> list[Array]:
        pieces = [even_pieces(each.speech, _PIECE_FRAMES) for each in utterances]
        found = [measure(batch) for batch in batched((each for some in pieces for each in some), BATCH_CLIPS)]
        return np.split(np.concatenate(found), np.cumsum([*map(len, pieces)])[:-1])

    measured = map_utterances(rows, clips, recogniser.settings.filterbanks, _MOST_CLIP_FRAMES)
    results = list(reporting(tracked("Listening", measured, len(clips))))
    if len(found := [row for some in results if some is not None for row in some]) < _FEWEST_PIECES:
        raise SourceError(
            f"calibration needs {_FEWEST_PIECES} stretches of about 3 s, and this audio has {len(found)};"
            " ten minutes from twenty or more people is good"
        )
    return np.array(found), [clip for clip, some in zip(clips, results, strict=True) if some is not None]


def recalibrate(database: Database, recogniser: Recogniser, clips: Sequence[Clip]) -> int:
    """Store the calibration, and return the number of stretches that it rests on."""
    for clip in clips:
        if clip.speaker and clip.speaker.strip() and name_key(clip.speaker) in recogniser.indices:
            raise SourceError(f"{clip.speaker} is enrolled; calibration needs the audio of other people", clip.subject)
    settings, n_people, scales = recogniser.settings, len(recogniser.names), {}
    if settings.embedding and settings.embedding.digest not in settings.background.familiar:
        enrolled, bands = recogniser.enrolled, [*Band] if recogniser.enrolled.is_wide.any() else [Band.TELEPHONE]
        extracts = [enrolled.backends[f"embedding/{band}"].extract for band in bands]
        vectors, clips = _measured(recogniser, clips, lambda batch: np.stack([each(batch) for each in extracts], 1))
        for index, band in enumerate(bands):
            scales[band] = enrolled.galleries[f"embedding/{band}"][0].measured_scale(vectors[:, index])
        recogniser = Recogniser(
            settings, recogniser.names, recogniser.voiceprints, Impostors({}, scales), database.name
        )

    def rates(batch: list[Array]) -> Array:
        """Of each stretch's best candidate, and then of some random claims."""
        randoms = (np.random.default_rng(zlib.crc32(speech[:1].tobytes())) for speech in batch)
        claims = np.array([each.choice(n_people, min(n_people, _CLAIMS_A_PIECE), replace=False) for each in randoms])
        trials = recogniser.score(batch, claims=claims)
        asked = ((Question.OPEN, trials.best(1)[0]), (Question.CLAIM, claims))
        return np.hstack([trials.calibrated(*each)[1] for each in asked])

    found, kept = np.minimum(_measured(recogniser, clips, rates)[0], 1), {}
    for question, part in ((Question.OPEN, found[:, :1]), (Question.CLAIM, found[:, 1:])):
        step = -(-part.size // _MOST_RATES)
        kept[question] = np.sort(part, axis=None)[step - 1 :: step].tolist()
    with tables(database, write=True) as view:
        if stored_settings(view) != settings:
            raise DatabaseError("its settings were changed meanwhile; calibrate it again", database.name)
        view.set_impostors(Impostors(kept, scales).to_json())
    return len(found)
