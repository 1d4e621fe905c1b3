"""Tell who is speaking. Names are imported on first use, which keeps the command quick to start."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from voxfactor.release import __version__ as __version__

if TYPE_CHECKING:
    from voxfactor.audio.clips import Clip as Clip
    from voxfactor.corpus.sources import find_clips as find_clips
    from voxfactor.diarization.live import Event as Event
    from voxfactor.diarization.transcripts import label_cues as label_cues
    from voxfactor.diarization.transcripts import read_transcript as read_transcript
    from voxfactor.diarization.turns import Timeline as Timeline
    from voxfactor.diarization.turns import Turn as Turn
    from voxfactor.distributed import workers as workers
    from voxfactor.errors import AudioError as AudioError
    from voxfactor.errors import DatabaseError as DatabaseError
    from voxfactor.errors import ModelFileError as ModelFileError
    from voxfactor.errors import NoSpeechError as NoSpeechError
    from voxfactor.errors import SettingsError as SettingsError
    from voxfactor.errors import SourceError as SourceError
    from voxfactor.errors import SpeakerError as SpeakerError
    from voxfactor.errors import VoxfactorError as VoxfactorError
    from voxfactor.estimators.classifier import SpeakerClassifier as SpeakerClassifier
    from voxfactor.estimators.eigenvoices import EigenvoiceClassifier as EigenvoiceClassifier
    from voxfactor.estimators.eigenvoices import Eigenvoices as Eigenvoices
    from voxfactor.estimators.mixtures import FactorMixture as FactorMixture
    from voxfactor.estimators.mixtures import GaussianMixture as GaussianMixture
    from voxfactor.evaluation.clips import evaluate as evaluate
    from voxfactor.evaluation.pairs import evaluate_pairs as evaluate_pairs
    from voxfactor.evaluation.timelines import evaluate_timeline as evaluate_timeline
    from voxfactor.features.mel_cepstrum import MelCepstrum as MelCepstrum
    from voxfactor.features.mfcc import Mfcc as Mfcc
    from voxfactor.recognition.background import Background as Background
    from voxfactor.recognition.decision import Candidate as Candidate
    from voxfactor.recognition.decision import Match as Match
    from voxfactor.recognition.decision import Verdict as Verdict
    from voxfactor.speakers import Speakers as Speakers

_EXPORTS = {
    "audio.clips": "Clip",
    "corpus.sources": "find_clips",
    "distributed": "workers",
    "errors": "AudioError DatabaseError ModelFileError NoSpeechError SettingsError SourceError SpeakerError "
    "VoxfactorError",
    "estimators.classifier": "SpeakerClassifier",
    "estimators.mixtures": "FactorMixture GaussianMixture",
    "evaluation.clips": "evaluate",
    "evaluation.pairs": "evaluate_pairs",
    "evaluation.timelines": "evaluate_timeline",
    "diarization.live": "Event",
    "diarization.transcripts": "label_cues read_transcript",
    "diarization.turns": "Timeline Turn",
    "features.mel_cepstrum": "MelCepstrum",
    "features.mfcc": "Mfcc",
    "recognition.decision": "Candidate Match Verdict",
    "speakers": "Speakers",
    "recognition.background": "Background",
    "estimators.eigenvoices": "EigenvoiceClassifier Eigenvoices",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
