"""Fitting the fusion and the calibration, on synthetic scores whose right weights are known, and the detector."""

import importlib

import numpy as np
import pytest

from signals import VOICES, music, speech
from voxfactor.features.bands import Filterbanks
from voxfactor.recognition.calibration import Calibration, Question, leaders_of
from voxfactor.recognition.fusion import Scores
from voxfactor.runtime import session_of
from voxfactor.training.calibrating import adapted, calibrated
from voxfactor.training.detection.scenes import Talk, scene
from voxfactor.training.fusing import fitted_fusion
from voxfactor.training.trials import Condition, TrialSet

# With unit noise, the log likelihood ratio weighs each score by how far the true speaker's stands out.
LEADS = {"mfa/wide": 1.0, "network/wide": 3.0, "plda/wide": 0.0}


def trials(seed, n_clips=1500, n_speakers=40, shift=0.0):
    """`shift` raises everyone's scores, as a shared microphone does."""
    random = np.random.default_rng(seed)
    truths = random.integers(n_speakers, size=n_clips)
    is_own = np.eye(n_speakers)[truths]
    values = {name: lead * is_own + shift + random.normal(size=is_own.shape) for name, lead in LEADS.items()}
    clips, speakers = (
        np.dstack([random.uniform(*frames, shape), random.uniform(6900, 7700, shape), random.uniform(0.2, 0.4, shape)])
        for frames, shape in (((150, 250), (n_clips, 1)), ((1000, 2000), (1, n_speakers)))
    )
    return TrialSet(Condition.NOTHING, Condition.NOTHING, Scores(values, clips, speakers), truths)


def answers(calibration, question, own, size, known):
    """Log odds and rates in databases of `size`, and whether each is right."""
    order = np.random.default_rng(size).random(own.scores.conditions.shape[:2])
    order[np.arange(len(order)), own.truths] = -1 if known else 2
    scores = own.scores.of(order.argsort(1)[:, :size])
    fused = calibration.fusion(scores)
    chosen = fused.argmax(1, keepdims=True) * (question is not Question.CLAIM)
    return *calibration(question, scores, chosen, leaders_of(fused, size), size), known & (chosen == 0)


@pytest.fixture(scope="module")
def calibration():
    return Calibration.from_plain(calibrated([[trials(0)], [trials(1, shift=0.7)]], 0).to_plain())


def test_the_fusion_finds_the_likelihood_ratios_weights():
    fusion = fitted_fusion([trials(0, 6000)])
    np.testing.assert_allclose(fusion.weights[:-1, 0], [*LEADS.values()], atol=0.35)


@pytest.mark.parametrize("question", [Question.OPEN, Question.CLAIM])
@pytest.mark.parametrize("size", [1, 4, 20, 300])
def test_the_hardest_corpus_lets_in_about_the_share_asked_for_at_any_size(calibration, question, size):
    shares = [
        (answers(calibration, question, trials(2, 3000, 301, shift), size, False)[1] < 0.05).mean()
        for shift in (0, 0.7)
    ]
    assert 0.015 < max(shares) < 0.08


def test_confidences_are_the_shares_that_are_right(calibration):
    odds, _, right = answers(calibration, Question.CLOSED, trials(3, 6000), 20, True)
    chances = 1 / (1 + np.exp(-odds))
    for low, high in ((0, 0.7), (0.7, 0.95), (0.95, 1)):
        within = (low < chances) & (chances <= high)
        assert right[within].mean() == pytest.approx(chances[within].mean(), abs=0.04)


def test_adapting_raises_the_thresholds_only_where_strangers_get_in(calibration):
    def named(shift, fitted):
        return (answers(fitted, Question.OPEN, trials(5, shift=shift), 1, False)[1] < 0.05).mean()

    easy, hard = (adapted({"builtin": calibration}, [trials(4, shift=shift)], 1, 0)["builtin"] for shift in (-2, 2))
    assert (named(2, calibration) > 0.15, 0.02 < named(2, hard) < 0.08) == (True, True)
    assert named(0.7, easy) == pytest.approx(named(0.7, calibration), abs=0.02)


def test_a_detector_learns_from_scenes_and_exports_what_it_computes(oracle):
    torch = oracle("torch")
    model, exporting = (
        importlib.import_module(f"voxfactor.training.{name}") for name in ("detection.model", "exporting")
    )
    talks = [Talk(x / x.std(), np.ones(len(x)), 7700) for x in (speech(voice, 1, "enroll") for voice in VOICES)]
    scenes = [scene(talks, [*map(music, range(4))], np.random.default_rng(seed)) for seed in range(24)]
    fbanks, wanted = (np.array(each, np.float32) for each in zip(*scenes, strict=True))
    detector = model.fitted(fbanks, wanted, 120, 0)
    session = session_of(exporting.to_onnx(detector, {"answers": {0: "batch", 1: "steps"}}), "")
    for samples, is_speech in ((speech(), True), (music(9), False)):
        fbank = Filterbanks().extract(samples, 16000, speech_only=False)["fbank"][None, :160].copy()
        (found,) = session.run(None, {"feats": fbank})
        np.testing.assert_allclose(found, detector(torch.from_numpy(fbank)).detach(), rtol=0.01, atol=0.05)
        assert (np.median(found[0, :, 0]) > 0) == is_speech
