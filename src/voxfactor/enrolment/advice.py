"""What a user would want to know about the audio that they just enrolled."""

from collections.abc import Sequence

from voxfactor.backends.plda import PldaBackend
from voxfactor.features.bands import Band, band_of, features_of
from voxfactor.features.speech import FRAMES_PER_SECOND
from voxfactor.features.utterances import Utterance
from voxfactor.recognition.background import Background
from voxfactor.recognition.voicelike import sounds_like_a_voice

ENOUGH_SECONDS = 20
_LITTLE_SECONDS = 5
_SHORTEST_JUDGED_FRAMES = 2 * FRAMES_PER_SECOND
_MOST_JUDGED_FRAMES = 400
# Of the log likelihood ratio that a clip has the voice of the speaker's other clips.
_STRAY_BELOW = -8.0


def advice_on(name: str, new: Sequence[str], clips: Sequence[Utterance], background: Background) -> tuple[str, ...]:
    """`new` has the labels of the first of the `clips`. The rest were enrolled before."""
    if not any(sounds_like_a_voice(background, each.speech[:_MOST_JUDGED_FRAMES]) for each in clips[: len(new)]):
        return (f"{new[0]} sounds like music or noise, and not like {name} or anyone speaking",)
    if (seconds := sum(clip.seconds for clip in clips)) < _LITTLE_SECONDS:
        return (f"{name} has only {seconds:.1f} s of speech; {ENOUGH_SECONDS} s gives far fewer errors",)
    judged = {index: clip.speech for index, clip in enumerate(clips) if clip.n_frames >= _SHORTEST_JUDGED_FRAMES}
    if len(judged) < 2:
        return ()
    band = Band.WIDE if all(band_of(speech) is Band.WIDE for speech in judged.values()) else Band.TELEPHONE
    backend = PldaBackend("plda", band, background.models[band])
    ivectors = backend.ivectors(
        [features_of(each, band, _MOST_JUDGED_FRAMES) for each in judged.values()], [1] * len(judged)
    )
    others = (ivectors.sum(0) - ivectors) / (len(ivectors) - 1)
    return tuple(
        f"{new[index]} sounds unlike the other clips of {name}; is it someone else?"
        for index, rest, ivector in zip(judged, others, ivectors, strict=True)
        if index < len(new) and backend.model.plda.scorer(rest[None])(ivector[None])[0, 0] < _STRAY_BELOW
    )
