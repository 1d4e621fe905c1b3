import importlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from signals import VOICES, speech
from voxfactor import SettingsError, find_clips
from voxfactor.arrays import unit_length
from voxfactor.backends.model_files import ModelFile
from voxfactor.backends.network import Network, network_input
from voxfactor.features.bands import Filterbanks
from voxfactor.recognition.background import Background
from voxfactor.training import noises
from voxfactor.training.distillation import crops
from voxfactor.training.distillation.examples import Examples, make_examples
from voxfactor.training.distillation.teacher import Teacher


def fbank(samples):
    return Filterbanks(taper="povey").extract(samples, 16000)["fbank"]


@pytest.fixture(scope="module")
def teacher(shared):
    return Teacher(shared / "models" / "campplus.onnx")


@pytest.fixture(scope="module")
def examples(teacher, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("_N_HISSES", "_N_HUMS", "_N_BABBLES", "_N_TUNES"):
            patch.setattr(noises, name, 2)
        make_examples(folder, [speech(voice, 1, "enroll")[:40000] for voice in VOICES], [speech()[::-1]], teacher, 0)
    return Examples.load(folder)


@pytest.fixture(scope="module")
def fitting(oracle):
    oracle("torch")
    return importlib.import_module("voxfactor.training.distillation.fitting")


def test_the_teacher_is_campplus_before_its_last_relu(teacher, shared):
    frames = fbank(speech())[:200]
    vector, hints = teacher(frames)
    expected = Network(ModelFile.named(shared / "models" / "campplus.onnx")).embed(frames)
    assert_allclose(unit_length(np.maximum(vector, 0)), expected, atol=1e-4)
    assert (vector.min() < 0, hints.shape) == (True, (50, 192))


def test_each_voice_keeps_its_own_frames_hints_and_target(examples, teacher):
    assert len(examples.targets) == 7 * len(VOICES)
    for voice in (0, 9, 20):
        start, stop = examples.starts[voice : voice + 2]
        target, hints = teacher(examples.fbanks[start:stop, 0].astype(np.float32))
        assert target @ examples.targets[voice] > 0.999
        assert_allclose(examples.hints[start // 4 : stop // 4], hints, atol=0.1)


def test_a_crop_stays_within_its_voice_and_its_hints_follow_it():
    starts, times = np.array([0, 48, 248, 1248]), np.arange(1248)
    fbanks = np.zeros((1248, 3, 80), np.float16)
    made = Examples(fbanks, times[::4, None], starts, np.eye(3), np.zeros((1, 398, 80), np.float16))
    batch = crops.random_crops(made, 20_000, np.random.default_rng(0))
    assert batch.hints.shape[1] * 4 == batch.inputs.shape[1]
    assert (np.searchsorted(starts, batch.hints[..., 0], "right") - 1 == batch.voices[:, None]).all()
    assert np.median(np.diff(batch.hints[..., 0])) == 4
    assert np.isfinite(batch.inputs).all()


def test_another_pitch_moves_the_harmonics_and_not_the_formant():
    def vowel(pitch):
        hertz = pitch * np.arange(1, 7000 // pitch)
        strengths = 0.02 + np.exp(-(((hertz - 1500) / 400) ** 2))
        samples = 0.01 * strengths @ np.sin(2 * np.pi * np.outer(hertz, np.arange(8000) / 16000))
        return Filterbanks(taper="povey").extract(samples, 16000, speech_only=False)["fbank"].mean(0)

    shifted = vowel(200) @ crops._pitch_shift(9)
    to_higher, to_same = (np.abs(shifted - vowel(pitch))[5:50].mean() for pitch in (239, 200))
    assert to_higher < 0.6 * to_same


def test_a_student_learns_its_teachers_voices_and_exports_what_it_computes(examples, fitting, oracle, tmp_path):
    from voxfactor.training.exporting import to_onnx

    student = fitting.fitted(examples, fitting.Recipe(80, 1800, learning_rate=0.01), tmp_path / "checkpoint.pt")
    (tmp_path / "student.onnx").write_bytes(to_onnx(student, {"embs": {0: "batch"}}))
    network = Network(ModelFile.named(tmp_path / "student.onnx"))
    heard = [examples.fbanks[slice(*examples.starts[voice : voice + 2]), 0].astype("f4") for voice in (0, 7, 14)]
    for index, frames in enumerate([*heard, heard[0][:37]]):
        expected = student(oracle("torch").from_numpy(network_input(frames)[None])).detach().numpy()[0]
        assert network.embed(frames) @ unit_length(expected) > 0.9999
        assert index == 3 or (examples.targets @ network.embed(frames)).argmax() // 7 == index
    assert (network.taper, (tmp_path / "student.onnx").stat().st_size < 4e6) == ("povey", True)


def test_training_resumes_where_it_stopped(examples, fitting, monkeypatch, tmp_path):
    recipe, calls = fitting.Recipe(6, 900), []
    whole = fitting.fitted(examples, recipe, tmp_path / "whole.pt").state_dict()

    def stopping(*arguments):
        calls.append(arguments)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return crops.random_crops(*arguments)

    monkeypatch.setattr(fitting, "_CHECKPOINT_STEPS", 2)
    monkeypatch.setattr(fitting, "random_crops", stopping)
    with pytest.raises(KeyboardInterrupt):
        fitting.fitted(examples, recipe, tmp_path / "parts.pt")
    resumed = fitting.fitted(examples, recipe, tmp_path / "parts.pt").state_dict()
    assert len(calls) == 4 + 4
    for name, values in whole.items():
        assert_array_equal(resumed[name], values)
    with pytest.raises(SettingsError, match="other settings"):
        fitting.fitted(examples, fitting.Recipe(7, 900), tmp_path / "parts.pt")


def test_the_bundled_network_knows_new_speakers_in_another_recording(shared):
    network, folder = Network(Background.load().network), shared / "speech" / "librispeech"

    def embedded(clips):
        return np.array([network.embed(Filterbanks(taper=network.taper).extract(clip)["fbank"]) for clip in clips])

    enrolled, trials = find_clips(folder / "enroll-6s.csv"), find_clips(folder / "cross-3s.csv")[::8]
    nearest = (embedded(trials) @ embedded(enrolled).T).argmax(1)
    assert np.mean([enrolled[index].speaker == clip.speaker for index, clip in zip(nearest, trials, strict=True)]) > 0.8
