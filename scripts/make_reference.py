"""Retrain the bundled reference model: make_reference.py SPEECH_LIST EMBEDDING_MODEL."""

import sys

from voxfactor import find_clips
from voxfactor.embedding.files import ModelFile
from voxfactor.embedding.network import network_of
from voxfactor.recognition.reference import BUNDLED
from voxfactor.training.reference import train_reference

if __name__ == "__main__":
    speech, model = sys.argv[1:]
    BUNDLED.write_bytes(train_reference(find_clips(speech), network_of(ModelFile.named(model))).data)
