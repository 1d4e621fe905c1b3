"""The other tools, used as their users would. Embeddings are cached in `build/`, since they never change."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from timing import BUILD, CAMPPLUS

RATE = 16000
Signals = Sequence[np.ndarray]


@cache
def resemblyzer() -> Callable[[np.ndarray], np.ndarray]:
    import torch
    from resemblyzer import VoiceEncoder, preprocess_wav

    torch.set_num_threads(1)
    encoder = VoiceEncoder("cpu", verbose=False)
    return lambda samples: encoder.embed_utterance(preprocess_wav(samples))


@cache
def sherpa() -> Callable[[np.ndarray], np.ndarray]:
    import sherpa_onnx

    config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(CAMPPLUS), num_threads=1)
    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)

    def embed(samples: np.ndarray) -> np.ndarray:
        stream = extractor.create_stream()
        stream.accept_waveform(RATE, samples)
        stream.input_finished()
        return np.array(extractor.compute(stream), np.float32)

    return embed


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def embeddings(peer: Callable, signals: Signals) -> np.ndarray:
    digest = hashlib.sha256(b"".join(hashlib.sha256(signal.tobytes()).digest() for signal in signals)).hexdigest()
    path = BUILD / "peers" / f"{peer.__name__}-{digest[:16]}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, unit(np.array([peer()(signal) for signal in signals])))
    return np.load(path)


def centroids(peer: Callable, enrolment: Sequence[Signals]) -> np.ndarray:
    """The mean embedding of each speaker's clips."""
    vectors = embeddings(peer, [signal for own in enrolment for signal in own])
    return unit(np.array([own.mean(0) for own in np.split(vectors, np.cumsum([*map(len, enrolment)])[:-1])]))


def cosine_scores(peer: Callable, enrolment: Sequence[Signals], trials: Signals) -> np.ndarray:
    return embeddings(peer, trials) @ centroids(peer, enrolment).T


def scikit_learn_scores(enrolment: Sequence[Signals], trials: Signals) -> np.ndarray:
    """Four full-covariance components a speaker, on librosa's MFCC 1 to 24 within 30 dB of the peak."""
    import librosa
    from sklearn.mixture import GaussianMixture

    def features(samples: np.ndarray) -> np.ndarray:
        cepstra = librosa.feature.mfcc(
            y=samples, sr=RATE, n_mfcc=25, n_fft=512, win_length=400, hop_length=160, n_mels=40
        )
        levels = librosa.feature.rms(y=samples, frame_length=400, hop_length=160)[0]
        return cepstra[1:, levels >= levels.max() * 10 ** (-30 / 20)].T.astype(np.float64)

    models = [
        GaussianMixture(4, reg_covar=1e-3, random_state=0).fit(np.vstack([*map(features, own)])) for own in enrolment
    ]
    frames = [features(samples) for samples in trials]
    starts = np.cumsum([0, *map(len, frames)])
    joined = np.vstack(frames)
    totals = np.array([np.add.reduceat(model.score_samples(joined), starts[:-1]) for model in models])
    return (totals / np.diff(starts)).T
