import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from signals import COMMAND, SAMPLE, VOICES, clip_path, records, speech
from voxfactor import Clip, ModelFileError, SettingsError, Speakers, evaluate, find_clips
from voxfactor.backends import network
from voxfactor.features.bands import Filterbanks


def write_model(path, seed=0, n_bands=80):
    """A stand-in with WeSpeaker's tensors: a random projection of each band's mean absolute value."""
    weights = np.random.default_rng(seed).normal(size=(n_bands, 32)).astype(np.float32)
    nodes = [
        helper.make_node("Abs", ["feats"], ["sizes"]),
        helper.make_node("ReduceMean", ["sizes"], ["means"], axes=[1], keepdims=0),
        helper.make_node("MatMul", ["means", "weights"], ["embs"]),
    ]
    tensors = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name, shape in (("feats", ["B", "T", n_bands]), ("embs", ["B", 32]))
    ]
    graph = helper.make_graph(nodes, "stand-in", *tensors, [numpy_helper.from_array(weights, "weights")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def filterbank(kaldi, options, samples):
    bank = kaldi.OnlineFbank(options)
    bank.accept_waveform(16000, samples.tolist())
    bank.input_finished()
    return np.array([bank.get_frame(index) for index in range(bank.num_frames_ready)])


@pytest.fixture
def campplus(shared):
    return shared / "models" / "campplus.onnx"


@pytest.mark.parametrize("taper", ["povey", "hamming"])
def test_the_filterbank_is_kaldis(oracle, taper):
    kaldi = oracle("kaldi_native_fbank")
    options = kaldi.FbankOptions()
    options.frame_opts.dither, options.frame_opts.window_type, options.mel_opts.num_bins = 0, taper, 80
    expected = filterbank(kaldi, options, 32768 * speech())
    ours = Filterbanks(taper=taper).extract(speech(), 16000, speech_only=False)
    ours = ours["fbank" if taper == "povey" else "hamming_fbank"]
    assert np.quantile(np.abs(ours + np.log(512 * 32768.0**2) - expected), 0.99) < 0.01


def test_embeddings_are_sherpa_onnxs(oracle, campplus, database):
    sherpa, kaldi = oracle("sherpa_onnx"), oracle("kaldi_native_fbank")
    extractor = sherpa.SpeakerEmbeddingExtractor(sherpa.SpeakerEmbeddingExtractorConfig(model=str(campplus)))
    with Speakers.open(database, embedding=campplus) as team:
        for name in VOICES:
            stream = extractor.create_stream()
            stream.accept_waveform(16000, speech(name))
            stream.input_finished()
            theirs = np.array(extractor.compute(stream))
            theirs /= np.linalg.norm(theirs)
            # sherpa-onnx ends its filterbank at 7600 Hz, and not at the 8000 that the model was trained with.
            options = kaldi.FbankOptions()
            options.frame_opts.dither, options.frame_opts.snip_edges = 0, False
            options.mel_opts.num_bins, options.mel_opts.high_freq = 80, -400
            assert team.settings.network.embed(filterbank(kaldi, options, speech(name))) @ theirs > 0.995
            assert team.embedding(clip_path(name)) @ theirs > 0.9
            assert team.identify(clip_path(name)).speaker == name
        assert team.identify(np.tile(speech(), 40), sample_rate=16000).speaker == "john"


def test_an_unfamiliar_model_is_calibrated_on_the_speakers_and_saves_errors(campplus, libri, shared, tmp_path, caplog):
    model = onnx.load(campplus)
    model.doc_string = "another digest"
    onnx.save(model, tmp_path / "new.onnx")
    with (
        Speakers.open(libri) as builtin,
        Speakers.open(shutil.copy(libri, tmp_path), embedding=tmp_path / "new.onnx") as team,
    ):
        clips = find_clips(shared / "speech" / "librispeech" / "cross-1s.csv")  # on 3 s there are too few errors
        clips = [clip for index, clip in enumerate(clips) if clip.speaker in team or index % 4 == 0]
        before, after = evaluate(builtin, clips), evaluate(team, clips)
    assert after.n_errors < before.n_errors / 2
    assert after.open_set.named_rightly > before.open_set.named_rightly
    assert after.open_set.strangers_named < 0.1
    assert "too few" not in caplog.text


def test_with_too_few_voices_the_command_says_what_it_needs(command, database, tmp_path, capsys):
    command("speakers", "remove", database, "cori")
    assert command("enroll", database, "--embedding", write_model(tmp_path / "m.onnx")).status == 0
    result = command("identify", database, clip_path(), clip_path("cori"), "--format", "json")
    assert [each["speaker"] for each in records(result.out)] == ["john", None]
    assert "Enrol 6 more, or run 'voxfactor calibrate'" in result.err
    with Speakers.open(database) as team:
        team.calibrate([Clip(np.tile(speech("cori", 2, "enroll"), 16), sample_rate=16000)])
    capsys.readouterr()
    assert command("identify", database, clip_path()).err == ""


def test_a_missing_or_different_model_is_an_error_and_a_moved_one_is_found_again(command, database, tmp_path):
    model = write_model(tmp_path / "m.onnx")
    command("enroll", database, "--embedding", model)
    expected = command("identify", database, clip_path()).out
    model.rename(tmp_path / "moved.onnx")
    network._loaded.cache_clear()
    assert "no such file" in command("identify", database, clip_path()).err
    write_model(model, seed=1)
    result = command("identify", database, clip_path())
    assert (result.status, result.out, "is not the embedding model" in result.err) == (1, "", True)
    assert "refitting" not in command("enroll", database, "--embedding", tmp_path / "moved.onnx").err
    assert command("identify", database, clip_path()).out == expected
    assert command("enroll", database, "--embedding", "none").status == 0
    assert "embedding" not in command("speakers", "list", database).err


def test_what_is_no_embedding_model_changes_nothing(database, tmp_path):
    before = database.read_bytes()
    for model, cause in [
        (clip_path(), "not an ONNX"),
        (write_model(tmp_path / "m.onnx", n_bands=40), "80"),
        ("campp", "campplus"),
    ]:
        with pytest.raises(ModelFileError, match=cause):
            Speakers.open(database, embedding=model)
    with pytest.raises(SettingsError, match="auto method"):
        Speakers.open(database, embedding=write_model(tmp_path / "m.onnx"), method="mfa")
    assert database.read_bytes() == before


def test_a_short_name_downloads_once_from_a_stand_in_hub(tmp_path):
    data, asked = write_model(tmp_path / "m.onnx").read_bytes(), []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_response(200 if self.path.endswith("resnet34-LM/resolve/main/voxceleb_resnet34_LM.onnx") else 404)
            for name, value in {"X-Repo-Commit": "a" * 40, "ETag": '"b"', "Content-Length": len(data)}.items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(data)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if not name.upper().endswith("_PROXY")}
        environment |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_OFFLINE": "0",
        }
        environment |= {"HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_DISABLE_TELEMETRY": "1"}

        def run(*arguments):
            return subprocess.run([*COMMAND, *arguments], env=environment, capture_output=True, text=True, cwd=tmp_path)

        assert run("enroll", "a.db", SAMPLE / "enroll", "--embedding", "resnet34").returncode == 0
        n_requests = len(asked)
        assert "john" in run("identify", "a.db", clip_path()).stdout
        assert len(asked) == n_requests
        refused = run("enroll", "b.db", SAMPLE / "enroll", "--embedding", "ecapa")
        assert refused.stderr.splitlines()[-1].startswith("error: ecapa: could not be downloaded")
        hub.shutdown()


def test_a_runtime_that_miscomputes_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("onnxruntime.__version__", "1.28.0")
    (tmp_path / "model.onnx").write_bytes(b"never read")
    with pytest.raises(SettingsError, match=r"install 1\.29"):
        Speakers.open(tmp_path / "a.db", embedding=tmp_path / "model.onnx")
