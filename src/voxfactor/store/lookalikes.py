"""Names that seem to be one voice."""

from collections.abc import Iterable

import numpy as np

from voxfactor.parallel import ordered_map
from voxfactor.recognition.calibration import Question
from voxfactor.recognition.decision import Assessment
from voxfactor.recognition.recogniser import Recogniser
from voxfactor.recognition.settings import Settings
from voxfactor.store.database import Database
from voxfactor.store.enrolment import in_order, speech_of
from voxfactor.store.tables import tables

# The points in the eigenspace find suspects cheaply, and the stored audio then decides.
_SUSPECT_ABOVE = 12.0
_MOST_SUSPECTS = 12
_MOST_CLIPS = 8
_SAME_BELOW_RATE = 1e-3


def lookalikes(
    database: Database, settings: Settings, recogniser: Recogniser, people: Iterable[int]
) -> list[tuple[str, str]]:
    """Pairs of one of `people` and anyone else."""
    gallery = recogniser.rosters[recogniser.common_band].gallery
    suspects: dict[tuple[int, int], float] = {}
    for person in people:
        ratios = gallery.point_scores(gallery.prints.points[person : person + 1])[0]
        ratios[person] = -np.inf
        if ratios[other := int(ratios.argmax())] > _SUSPECT_ABOVE and (other, person) not in suspects:
            suspects[person, other] = ratios[other]

    def is_one_voice(pair: tuple[int, int]) -> bool:
        with tables(database) as view:
            audio = dict(sorted(view.audio(recogniser.names[pair[0]]).items())[:_MOST_CLIPS])
        if not audio:  # removed meanwhile
            return False
        speech = np.concatenate([clip.voice for clip in in_order(speech_of(database.name, settings, audio))])
        others = recogniser.among(np.delete(np.arange(len(recogniser.names)), pair[0]))
        rate = Assessment(others, others.hear(speech)).answer(Question.CLAIM, np.array(pair[1:]))[1]
        return bool(rate[0] < _SAME_BELOW_RATE)

    pairs = sorted(suspects, key=suspects.__getitem__, reverse=True)[:_MOST_SUSPECTS]
    found = [pair for pair, same in zip(pairs, ordered_map(is_one_voice, pairs), strict=True) if same]
    return [(recogniser.names[one], recogniser.names[other]) for one, other in found]
