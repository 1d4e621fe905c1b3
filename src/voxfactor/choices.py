"""The named choices that users make. This module imports nothing heavy, so `--help` can list them."""

from enum import StrEnum

FALSE_ACCEPT = 0.05

# Short names of embedding models, with their repository and file on Hugging Face.
HUB_MODELS = {
    "campplus": ("Wespeaker/wespeaker-voxceleb-campplus-LM", "voxceleb_CAM++_LM.onnx"),
    "resnet34": ("Wespeaker/wespeaker-voxceleb-resnet34-LM", "voxceleb_resnet34_LM.onnx"),
    "ecapa": ("Wespeaker/wespeaker-ecapa-tdnn512-LM", "voxceleb_ECAPA512_LM.onnx"),
}


class Method(StrEnum):
    AUTO = "auto"
    GMM_DIAG = "gmm-diag"
    GMM_FULL = "gmm-full"
    MFA = "mfa"
    MFA_SHARED_NOISE = "mfa-shared-noise"
    MFA_SHARED_LOADINGS = "mfa-shared-loadings"
    MAP = "map"
    EIGENVOICE = "eigenvoice"
    EIGENDISTANCE = "eigendistance"

    @property
    def uses_eigenspace(self) -> bool:
        return self in (Method.MAP, Method.EIGENVOICE, Method.EIGENDISTANCE)


class Reduction(StrEnum):
    """How an eigenspace is found. `TOTAL` spans what varies within a voice as well as between voices."""

    PCA = "pca"
    LDA = "lda"
    MLES = "mles"
    MCE = "mce"
    TOTAL = "total"


class Analysis(StrEnum):
    MFCC = "mfcc"
    MEL_CEPSTRUM = "mel-cepstrum"
