"""What a back end is, and what it knows of voices before anyone is enrolled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Protocol

from voxfactor.arrays import Array, finite_numbers
from voxfactor.eigenvoice.scatter import Plda
from voxfactor.eigenvoice.space import Eigenspace
from voxfactor.mixture.kernel import Basis
from voxfactor.mixture.model import Mixture

# Before a back end's name, this marks voiceprints that were trained against each other by MCE.
TUNED = "tuned-"


@dataclass(frozen=True)
class Backend(Protocol):
    """One way to model a speaker, on one `output` of the front end. Speech is that front end's frames, (T,).

    A voiceprint is bytes, which are empty for a speaker who has none here. Damaged ones raise ValueError.
    A `costly` back end scores only the speakers whom the others shortlist, and reads only their voiceprints.
    """

    name: str
    output: str
    costly: ClassVar[bool] = False

    @property
    def key(self) -> str:
        """What its voiceprints are stored under."""
        return f"{self.name}/{self.output}"

    def enroll(self, speech: Array) -> bytes:
        """One speaker's voiceprint."""

    def gallery(self, voiceprints: Sequence[bytes]) -> Any:
        """S speakers' voiceprints, ready to be scored."""

    def extract(self, batch: Sequence[Array]) -> Any:
        """What it needs of the speech of n clips, whoever is enrolled."""

    def score(self, extracted: Any, gallery: Any, wanted: Array) -> dict[str, Array]:
        """Its scores by name, each (n, S), of which only those `wanted` need be filled in. Higher is more alike."""


def voiceprint_rows(voiceprints: Sequence[bytes], width: int) -> Array:
    """Those that are `width` numbers in float32, (S, width). A speaker who has none gets zeros."""
    numbers = finite_numbers([each or bytes(4 * width) for each in voiceprints], "<f4")
    return numbers.reshape(len(voiceprints), width).copy()


@dataclass(frozen=True, eq=False)
class VoiceModel:
    """What voices are like on one output of the front end.

    Eigenvoice weights in `space` have the prior N(0, I / prior_strength), and `plda` compares them.
    `ubm` is the mixture of factor analyzers from which each speaker's is adapted. `cohorts` has, by a back end's name,
    the vectors of background voices against which it normalises its scores.
    """

    space: Eigenspace
    plda: Plda
    prior_strength: float
    ubm: Mixture | None = None
    cohorts: Mapping[str, Array] = field(default_factory=dict)

    @cached_property
    def basis(self) -> Basis:
        """One for the UBM and everything adapted from it, so that a clip is expanded once."""
        assert self.ubm
        return Basis.around([self.ubm], dense=False)
