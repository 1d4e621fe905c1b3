"""What a user would want to know about the audio that they just enrolled."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from voxfactor.arrays import Array, unit_length
from voxfactor.backends.embedding import NetworkBackend
from voxfactor.backends.protocol import Backend
from voxfactor.choices import FALSE_ACCEPT
from voxfactor.enrolment.phrases import are_one_phrase
from voxfactor.features.bands import Band
from voxfactor.features.quality import is_voice, main_band
from voxfactor.features.utterances import Utterance
from voxfactor.names import name_key
from voxfactor.recognition.calibration import Question
from voxfactor.recognition.recogniser import Recogniser
from voxfactor.recognition.settings import Settings

ENOUGH_SECONDS = 20
_LITTLE_SECONDS = 5
_SHORTEST_JUDGED_FRAMES = 150
_MOST_JUDGED_FRAMES = 400
_MOST_SUSPECTS = 8
# Of the cosine between a clip and the speaker's other clips.
_STRAY_BELOW = 0.25
# A clip is another person's if it passes for them at this rate, or at the usual one and with a cosine so much higher.
_CLEARLY_BELOW_RATE, _CLEARLY_NEARER = 2e-3, 0.1


@dataclass(frozen=True, eq=False)
class Suspect:
    """A new clip that may be someone else's, with its `cosine` to its speaker's other clips."""

    label: str
    speech: Array
    cosine: float

    @property
    def is_stray(self) -> bool:
        return self.cosine < _STRAY_BELOW


def advice_on(name: str, new: Sequence[str], clips: Sequence[Utterance]) -> tuple[str, ...]:
    """`new` has the labels of the first of the `clips`. The rest were enrolled before."""
    sounds = [label for label, clip in zip(new, clips, strict=False) if not is_voice(clip.speech)]
    advice = [f"{label} sounds like music or noise, or {name} is too faint in it" for label in sounds]
    if (seconds := sum(clip.seconds for clip in clips)) < _LITTLE_SECONDS:
        advice.append(f"{name} has only {seconds:.1f} s of speech; {ENOUGH_SECONDS} s gives far fewer errors")
    if are_one_phrase([clip.speech for clip in clips]):
        advice.append(f"all the clips of {name} seem to be one phrase; add other words, or only that one will do well")
    return tuple(advice)


def suspects_among(new: Sequence[str], clips: Sequence[Utterance], settings: Settings) -> list[Suspect]:
    """Those of the `new` clips that are least like the rest."""
    judged = {
        index: clip.speech[:_MOST_JUDGED_FRAMES]
        for index, clip in enumerate(clips)
        if clip.n_frames >= _SHORTEST_JUDGED_FRAMES and is_voice(clip.speech)
    }
    network = _network(settings.backends, judged.values())
    cosines = np.ones(len(judged))
    if network and len(judged) > 1:
        vectors = network.extract([*judged.values()])
        cosines = np.vecdot(vectors, unit_length(vectors.sum(0) - vectors))
    ranked = [each for each in sorted(zip(cosines.tolist(), judged, strict=True)) if each[1] < len(new)]
    return [Suspect(new[index], judged[index], cosine) for cosine, index in ranked[:_MOST_SUSPECTS]]


def _network(backends: Iterable[Backend], clips: Iterable[Array]) -> NetworkBackend | None:
    """In the widest band that all the clips have."""
    band = Band.WIDE if all(main_band(speech) is Band.WIDE for speech in clips) else Band.TELEPHONE
    return next((each for each in backends if isinstance(each, NetworkBackend) and each.output == band), None)


def _owner(recogniser: Recogniser, suspect: Suspect) -> int | None:
    """The one of those present whose clip it clearly is."""
    trials = recogniser.score([suspect.speech])
    rate, person = trials.calibrated(Question.OPEN, best := trials.best(1)[0])[1].item(), int(best.item())
    if rate < _CLEARLY_BELOW_RATE:
        return person
    if rate > FALSE_ACCEPT or not (network := _network(recogniser.settings.backends, [suspect.speech])):
        return None
    cosines = network.cosines(network.extract([suspect.speech]), recogniser.enrolled.gallery(network)[[person]])
    return person if cosines.item() > suspect.cosine + _CLEARLY_NEARER else None


def doubts_about(name: str, suspects: Sequence[Suspect], load: Callable[[], Recogniser]) -> Iterator[str]:
    """Which suspects are clearly another enrolled person, and which others are strays."""
    if not suspects:
        return
    recogniser, told = load(), set[int]()
    others = recogniser.among([person for key, person in recogniser.indices.items() if key != name_key(name)])
    for suspect in suspects:
        owner = _owner(others, suspect) if others.present.any() else None
        if owner is not None and (suspect.is_stray or owner not in told):
            told.add(owner)
            yield f"{suspect.label} sounds like {recogniser.names[owner]}, but is now a clip of {name}"
        elif suspect.is_stray:
            yield f"{suspect.label} sounds unlike the other clips of {name}; is it someone else?"
