"""Fitting a database's thresholds to a user's own recordings of people who are not enrolled."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import Clip, Listener, read_clips
from voxfactor.embedding.voices import clip_vector
from voxfactor.errors import DatabaseError, SourceError
from voxfactor.features.bands import Band
from voxfactor.mce.tuning import even_pieces
from voxfactor.names import name_key
from voxfactor.progress import OnError, reporting
from voxfactor.recognition.calibration import Question
from voxfactor.recognition.decision import Assessment
from voxfactor.recognition.listening import SAMPLE_RATE, Concluding, SpeechSampler
from voxfactor.recognition.recogniser import Recogniser
from voxfactor.recognition.reference import Scales
from voxfactor.recognition.strangers import Strangers
from voxfactor.store.database import Database
from voxfactor.store.loading import load_recogniser
from voxfactor.store.tables import tables

Result = TypeVar("Result")

_PIECE_FRAMES = 300
_MOST_CLIP_FRAMES = 60_000
_FEWEST_PIECES = 20
_CLAIMS_A_PIECE = 5
_MOST_RATES = 5000


def _measured(
    recogniser: Recogniser, clips: Sequence[Clip], measure: Callable[[Array], Result], on_error: OnError
) -> list[Result]:
    """What `measure` makes of each stretch of about 3 s."""

    def listener(clip: Clip) -> Listener[list[Result]]:
        sampler = SpeechSampler(recogniser.front_end, _MOST_CLIP_FRAMES)
        return Concluding(sampler, lambda sample: [*map(measure, even_pieces(sample[0], _PIECE_FRAMES))])

    results = reporting(read_clips(clips, SAMPLE_RATE, listener), on_error)
    if len(found := [each for own in results for each in own or []]) < _FEWEST_PIECES:
        raise SourceError(
            f"calibration needs {_FEWEST_PIECES} stretches of about 3 s, and this audio has {len(found)};"
            " ten minutes from twenty or more people is good"
        )
    return found


def _scales(recogniser: Recogniser, clips: Sequence[Clip]) -> Scales:
    network, bands = recogniser.network, [band for band in Band if len(recogniser.rosters[band].people)]
    assert network
    vectors = np.array(
        _measured(recogniser, clips, lambda speech: [clip_vector(network, b, speech) for b in bands], lambda _: None)
    )
    return {band: recogniser.rosters[band].gallery.own_scale(vectors[:, index]) for index, band in enumerate(bands)}


def recalibrate(database: Database, recogniser: Recogniser, clips: Sequence[Clip], on_error: OnError) -> int:
    """Store the calibration, and return the number of stretches that it rests on."""
    for clip in clips:
        if clip.speaker and clip.speaker.strip() and name_key(clip.speaker) in recogniser.indices:
            raise SourceError(f"{clip.speaker} is enrolled; calibration needs the audio of other people", clip.subject)
    with tables(database) as view:
        settings = view.settings()
    assert settings
    scales: Scales = {}
    if settings.embedding and settings.embedding.digest not in recogniser.reference.familiar:
        scales = _scales(recogniser, clips)
        with tables(database) as view:
            recogniser = load_recogniser(database, view, settings, Strangers({}, scales))

    def rates(speech: Array) -> tuple[Array, Array]:
        assessment, n_people = Assessment(recogniser, recogniser.hear(speech)), len(recogniser.names)
        random = np.random.default_rng(np.abs(speech[0]).view(np.uint32))
        claimed = random.choice(n_people, min(n_people, _CLAIMS_A_PIECE), replace=False)
        return assessment.answer(Question.OPEN, assessment.people[:1])[1], assessment.answer(Question.CLAIM, claimed)[1]

    found = _measured(recogniser, clips, rates, on_error)
    kept = {}
    for question, parts in zip((Question.OPEN, Question.CLAIM), zip(*found, strict=True), strict=True):
        ordered = np.sort(np.minimum(np.concatenate(parts), 1))
        step = -(-len(ordered) // _MOST_RATES)
        kept[question] = ordered[step - 1 :: step].tolist()
    with tables(database, write=True) as view:
        if view.settings() != settings:
            raise DatabaseError("its settings were changed meanwhile; calibrate it again", database.name)
        view.set_strangers(Strangers(kept, scales))
    return len(found)
