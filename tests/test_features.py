import numpy as np
import pytest
import scipy.fft
import scipy.optimize
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from signals import decoded, speech
from voxfactor import Background, MelCepstrum, Mfcc
from voxfactor.features.bands import Filterbanks
from voxfactor.features.speech import Frames, Gate

FRONT_ENDS = [Mfcc(), Mfcc(deltas=True), MelCepstrum()]


def windows(samples, length, hop):
    frames = sliding_window_view(samples.astype(float), length)[::hop]
    return frames - frames.mean(1, keepdims=True)


def test_mel_cepstra_match_pysptk_on_real_speech(pysptk, shared):
    samples = decoded(shared / "formats" / "lhotse" / "2412-153948-0001.flac", 10_000)
    padded = np.pad(windows(samples, 250, 100) * np.blackman(250), ((0, 0), (0, 6)))
    expected = pysptk.mcep(padded, order=12, alpha=0.35, maxiter=100, threshold=1e-12)[:, 1:]
    assert_allclose(MelCepstrum().extract(samples, 10_000, speech_only=False), expected, atol=1e-3)


def test_mel_cepstra_minimise_the_criterion():
    samples = speech(rate=10_000)[5000:6000]
    delay = np.exp(-2j * np.pi * np.arange(256) / 256)
    powers = ((delay - 0.35) / (1 - 0.35 * delay))[:, None] ** np.arange(13)
    ours = MelCepstrum().extract(samples, 10_000, speech_only=False)
    for window, found in zip(windows(samples, 250, 100), ours, strict=True):
        log_power = np.log(np.abs(np.fft.fft(window * np.blackman(250), 256)) ** 2)

        def criterion(cepstrum, log_power=log_power):
            residual = log_power - 2 * (powers @ cepstrum).real
            return np.mean(np.exp(residual) - residual - 1)

        best = scipy.optimize.minimize(criterion, np.r_[log_power.max() / 2, np.zeros(12)], tol=1e-9)
        assert_allclose(found, best.x[1:], atol=1e-3)


def test_mfcc_matches_a_plain_implementation():
    samples = speech()[8000:16000]
    frames = windows(samples, 400, 160)
    emphasised = frames - 0.97 * np.c_[frames[:, :1], frames[:, :-1]]
    power = np.abs(scipy.fft.rfft(emphasised * scipy.signal.windows.hamming(400), 512)) ** 2
    low, high, mels = (2595 * np.log10(1 + hertz / 700) for hertz in (20, 8000, np.arange(257) * 31.25))
    edges = np.linspace(low, high, 50)
    filters = np.array([np.interp(mels, edges[band : band + 3], [0, 1, 0]) for band in range(48)])
    expected = scipy.fft.dct(np.log(power @ filters.T), norm="ortho")[:, 1:25]
    assert_allclose(Mfcc().extract(samples, 16000, speech_only=False), expected, atol=5e-3)


def test_deltas_are_regression_slopes():
    features = Mfcc(deltas=True).extract(speech(), 16000, speech_only=False)
    assert_array_equal(features[:, :24], Mfcc().extract(speech(), 16000, speech_only=False))
    slopes = scipy.signal.savgol_filter(features[:, :24], 5, 1, deriv=1, axis=0, mode="nearest")
    assert_allclose(features[:, 24:], slopes, atol=1e-5)


@pytest.mark.parametrize("front_end", FRONT_ENDS, ids=repr)
@given(cuts=st.lists(st.integers(0, 1000) | st.integers(0, 20_000), max_size=12), length=st.integers(0, 20_000))
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
def test_any_chunking_equals_batch(front_end, cuts, length):
    samples = speech(rate=22_050)[6000 : 6000 + length]
    stream = front_end.stream(22_050)
    frames = Frames.joined([*map(stream.push, np.split(samples, sorted(cuts))), stream.flush()])
    assert_allclose(frames.features, front_end.extract(samples, 22_050, speech_only=False), atol=2e-3)


@pytest.mark.parametrize("front_end", FRONT_ENDS, ids=repr)
@pytest.mark.parametrize(("gain", "offset"), [(1e-3, 0), (3e4, 0), (1, 0.1)])
def test_gain_and_offset_change_neither_features_nor_speech(front_end, gain, offset):
    rate = front_end.sample_rate
    samples = speech(rate=rate)
    assert_allclose(front_end.extract(samples * gain + offset, rate), front_end.extract(samples, rate), atol=5e-3)


@pytest.mark.parametrize("front_end", FRONT_ENDS, ids=repr)
@pytest.mark.parametrize("signal", ["silence", "constant", "tone", "hiss"])
def test_steady_signals_have_finite_features_and_no_speech(front_end, signal):
    samples = {
        "silence": np.zeros(32000),
        "constant": np.full(32000, 0.3),
        "tone": np.sin(0.2 * np.arange(32000)),
        "hiss": np.random.default_rng(0).normal(size=32000),
    }[signal]
    assert np.isfinite(front_end.extract(samples, 16000, speech_only=False)).all()
    assert len(front_end.extract(samples, 16000)) == 0


def test_quiet_and_silence_around_speech_are_left_out():
    hiss = 1e-4 * np.random.default_rng(0).normal(size=16000)
    padded = np.r_[np.zeros(16000 * 70), hiss, speech(), hiss]
    assert len(Mfcc().extract(padded, 16000)) == pytest.approx(len(Mfcc().extract(speech(), 16000)), abs=4)


def test_the_gate_ignores_chunking():
    random = np.random.default_rng(0)
    frames = Frames(np.arange(10_000.0)[:, None], random.normal(0, 20, 10_000) - np.linspace(0, 50, 10_000))
    results = []
    for size in (10_000, 77):
        gate = Gate(Mfcc().sounding)
        parts = [gate.push(frames[start : start + size]) for start in range(0, 10_000, size)]
        results.append(np.concatenate([*parts, gate.push(frames[:0], last=True)]))
    assert 0 < len(results[0]) < 10_000
    assert_array_equal(*results)


def test_the_background_models_front_end_gives_the_features_of_its_space_in_any_chunks():
    background, samples = Background.load(), speech("john", 1, "enroll")
    whole = background.front_end.extract(samples, 16000, speech_only=False)
    assert whole.shape[1:] == (background.space.background.n_features,) == (background.front_end.n_features,)
    stream = background.front_end.stream(16000)
    chunked = Frames.joined([*map(stream.push, np.array_split(samples, 37)), stream.flush()])
    assert_allclose(chunked.features, whole, atol=2e-3)


@pytest.mark.parametrize("custom", FRONT_ENDS, ids=repr)
def test_a_custom_output_stays_in_step_with_the_others(custom):
    stream = Filterbanks(custom=custom).stream(16000)
    frames = Frames.joined([*map(stream.push, np.array_split(speech(), 53)), stream.flush()]).features
    for name, front_end in (("custom", custom), ("wide", Filterbanks())):
        alone = front_end.extract(speech(), 16000, speech_only=False)
        assert len(alone) - len(frames) in (0, 1)
        assert_allclose(frames[name], (alone if name == "custom" else alone[name])[: len(frames)], atol=2e-3)
