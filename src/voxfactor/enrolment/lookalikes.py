"""Names that seem to be one voice."""

from collections.abc import Iterable

import numpy as np

from voxfactor.enrolment.recordings import stored_utterances
from voxfactor.features.bands import Band
from voxfactor.parallel import batched, ordered_map
from voxfactor.recognition.calibration import Question
from voxfactor.recognition.recogniser import Recogniser
from voxfactor.store.database import Database
from voxfactor.store.tables import tables

# The i-vectors find suspects cheaply, and the stored audio then decides.
_SUSPECT_ABOVE = 0.0
_PEOPLE_AT_ONCE = 64
_MOST_SUSPECTS = 12
_MOST_CLIPS = 8
_SAME_BELOW_RATE = 0.02


def lookalikes(database: Database, recogniser: Recogniser, people: Iterable[int]) -> list[tuple[str, str]]:
    """Pairs of one of `people` and anyone else."""
    gallery = recogniser.enrolled.gallery(recogniser.enrolled.plda(Band.TELEPHONE))
    suspects: dict[tuple[int, int], float] = {}
    for some in batched(people, _PEOPLE_AT_ONCE):
        for person, ratios in zip(some, gallery.scorer(gallery.ivectors[some]), strict=True):
            ratios[person] = -np.inf
            if ratios[other := int(ratios.argmax())] > _SUSPECT_ABOVE and (other, person) not in suspects:
                suspects[person, other] = ratios[other]

    def is_one_voice(pair: tuple[int, int]) -> bool:
        with tables(database) as view:
            audio = dict(sorted(view.audio(recogniser.names[pair[0]]).items())[:_MOST_CLIPS])
        if not audio:  # removed meanwhile
            return False
        clips = stored_utterances(audio, recogniser.settings.filterbanks, database.name).values()
        others = recogniser.among(np.delete(np.arange(len(recogniser.names)), pair[0]))
        trials = others.score([np.concatenate([clip.speech for clip in clips])])
        best = trials.best(1)[0]
        return bool(best.item() == pair[1] and trials.calibrated(Question.OPEN, best)[1].item() < _SAME_BELOW_RATE)

    pairs = sorted(suspects, key=suspects.__getitem__, reverse=True)[:_MOST_SUSPECTS]
    found = [pair for pair, same in zip(pairs, ordered_map(is_one_voice, pairs), strict=True) if same]
    return [(recogniser.names[one], recogniser.names[other]) for one, other in found]
