"""What a user would want to know about the audio that they just enrolled."""

from collections.abc import Sequence

import numpy as np

from voxfactor.features.bands import Band, band_of
from voxfactor.features.speech import FRAMES_PER_SECOND
from voxfactor.recognition.recogniser import Heard
from voxfactor.recognition.reference import Reference
from voxfactor.store.recordings import Features, Recording

ENOUGH_SECONDS = 20
_LITTLE_SECONDS = 5
_SHORTEST_JUDGED_FRAMES = 2 * FRAMES_PER_SECOND
_MOST_JUDGED_FRAMES = 400
# Of the log likelihood ratio that a clip has the voice of the speaker's other clips.
_STRAY_BELOW = -8.0


def advice_on(name: str, new: Sequence[Recording], old: Sequence[Features], reference: Reference) -> tuple[str, ...]:
    clips = [*(recording.speech for recording in new), *old]
    seconds = sum(clip.n_frames for clip in clips) / FRAMES_PER_SECOND
    if all(not Heard(each.speech.voice[:_MOST_JUDGED_FRAMES], reference, None).is_voice for each in new):
        return (f"{new[0].clip.label} sounds like music or noise, and not like {name} or anyone speaking",)
    if seconds < _LITTLE_SECONDS:
        return (f"{name} has only {seconds:.1f} s of speech; {ENOUGH_SECONDS} s gives far fewer errors",)
    judged = [index for index, clip in enumerate(clips) if clip.n_frames >= _SHORTEST_JUDGED_FRAMES]
    if len(judged) < 2:
        return ()
    wide = all(band_of(clips[index].voice) is Band.WIDE for index in judged)
    model = reference.bands[Band.WIDE if wide else Band.TELEPHONE]
    rows = (model.space.aligner.row(model.thinned(clips[index].voice, _MOST_JUDGED_FRAMES)) for index in judged)
    points = np.array([model.point(row) for row in rows])
    others = (points.sum(0) - points) / (len(points) - 1)
    ratios = [model.plda.scores(other[None], point[None])[0, 0] for other, point in zip(others, points, strict=True)]
    return tuple(
        f"{new[index].clip.label} sounds unlike the other clips of {name}; is it someone else?"
        for index, ratio in zip(judged, ratios, strict=True)
        if index < len(new) and ratio < _STRAY_BELOW
    )
