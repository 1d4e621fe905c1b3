"""What a database remembers about how its speakers are modelled, which comes to a choice of back ends."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

from voxfactor.backends.embedding import EmbeddingBackend, NetworkBackend
from voxfactor.backends.likelihood import EigenGmmBackend, GmmBackend, MapBackend
from voxfactor.backends.mfa import MfaBackend
from voxfactor.backends.model_files import ModelFile
from voxfactor.backends.network import Network, network_of
from voxfactor.backends.plda import PldaBackend
from voxfactor.backends.protocol import Backend, VoiceModel
from voxfactor.choices import Analysis, Method
from voxfactor.errors import SettingsError
from voxfactor.features.bands import CUSTOM, Band, Filterbanks
from voxfactor.features.catalogue import FRONT_ENDS, analysis_of, from_plain, to_plain
from voxfactor.features.front_end import FrontEnd
from voxfactor.features.mfcc import Mfcc
from voxfactor.mixture.kinds import FactoredKind, Kind, PlainKind
from voxfactor.recognition.background import Background, bundled_background

Size: TypeAlias = int | Literal["sized", "auto"]

_MOST_COMPONENTS = 2048
_EIGENSPACE_BACKENDS: dict[Method, tuple[str, type[MapBackend | EigenGmmBackend | PldaBackend]]] = {
    Method.MAP: ("map", MapBackend),
    Method.EIGENVOICE: ("eigengmm", EigenGmmBackend),
    Method.EIGENDISTANCE: ("eigendistance", PldaBackend),
}


def kind_of(method: Method, n_factors: int) -> Kind:
    match method:
        case Method.GMM_DIAG | Method.GMM_FULL:
            return PlainKind(dense=method is Method.GMM_FULL)
        case Method.MFA:
            return FactoredKind(n_factors)
        case Method.MFA_SHARED_NOISE:
            return FactoredKind(n_factors, shared_noise=True)
        case Method.MFA_SHARED_LOADINGS:
            return FactoredKind(n_factors, shared_loadings=True)
        case _:
            raise SettingsError(f"{method} is no kind of mixture")


def fused_backends(models: Mapping[str, VoiceModel], own: bytes, embedding: Network | None) -> Iterator[Backend]:
    """Those whose scores a background model fuses and calibrates. `own` is its network, if it has one."""
    for band in Band:
        yield from (PldaBackend("plda", band, models[band]), MfaBackend("mfa", band, models[band]))
        if own:
            yield NetworkBackend("network", band, network_of(own), models[band])
        if embedding:
            yield EmbeddingBackend("embedding", band, embedding)


@dataclass(frozen=True)
class Settings:
    """A size of None follows the data: components grow with a speaker's frames, factors with the features."""

    method: Method = Method.AUTO
    gmm_front_end: FrontEnd = field(default_factory=Mfcc)
    n_components: int | None = None
    n_factors: int | None = None
    background: Background = field(default_factory=bundled_background)
    embedding: ModelFile | None = None

    def __post_init__(self) -> None:
        if self.n_components is not None and self.n_components not in range(1, _MOST_COMPONENTS + 1):
            raise SettingsError(f"a model has 1 to {_MOST_COMPONENTS} components, not {self.n_components}")
        if self.n_factors is not None and self.n_factors not in range(1, self.gmm_front_end.n_features + 1):
            raise SettingsError(f"a model has 1 to {self.gmm_front_end.n_features} factors, not {self.n_factors}")

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Settings, tuple(getattr(self, each.name) for each in fields(self))  # without what is cached

    def changed(
        self,
        method: str | None = None,
        front_end: FrontEnd | str | None = None,
        background: Background | None = None,
        embedding: ModelFile | Literal["none"] | None = None,
        **sizes: Size | None,
    ) -> Self:
        """These settings with whatever is given in place of what they had."""
        if method is not None and method not in list(Method):
            raise SettingsError(f"the method is one of {', '.join(Method)}, not {method!r}")
        chosen = self.method if method is None else Method(method)
        if background and not background.calibrations and not chosen.uses_eigenspace:
            if method is not None:
                raise SettingsError(f"a background model of format 1 cannot serve the {chosen} method; train it again")
            chosen = Method.EIGENDISTANCE
        if isinstance(front_end, str):
            if front_end not in list(Analysis):
                raise SettingsError(f"the front end is one of {', '.join(Analysis)}, not {front_end!r}")
            other = FRONT_ENDS[Analysis(front_end)](deltas=self.gmm_front_end.deltas)
            front_end = self.gmm_front_end if front_end == analysis_of(self.gmm_front_end) else other
        given: dict[str, Any] = {
            name: None if size in ("sized", "auto") else size for name, size in sizes.items() if size is not None
        }
        if front_end not in (None, self.gmm_front_end):
            given["gmm_front_end"] = front_end
        if chosen is Method.AUTO and any(value is not None for value in given.values()):
            if method is not None:
                raise SettingsError("the auto method sets its own sizes and front end; give another method with them")
            chosen = Method.MFA_SHARED_NOISE
        model = None if embedding == "none" else embedding or self.embedding
        if model and chosen is not Method.AUTO:
            raise SettingsError(f"an embedding model joins the auto method, not {chosen}; 'none' detaches it")
        if given and chosen.uses_eigenspace:
            raise SettingsError(f"with the {chosen} method, the background model sets the sizes and the front end")
        if given.get("n_factors") and isinstance(kind_of(chosen, 1), PlainKind):
            raise SettingsError("a GMM has no factors; choose one of the mfa methods")
        if background and not background.calibrations:
            background = background.completed(self.background)
        return replace(self, method=chosen, background=background or self.background, embedding=model, **given)

    def ranking_backend(self, band: Band) -> Backend | None:
        """The one whose score ranks the speakers, for any method but auto, which ranks by the fused score."""
        if self.method.uses_eigenspace:
            (name, backend), (output, model) = _EIGENSPACE_BACKENDS[self.method], self.background.eigenspace_model(band)
            is_fused = backend is PldaBackend and model is self.background.models[band]
            return backend("plda" if is_fused else name, output, model)
        if self.method is Method.AUTO:
            return None
        n_factors = self.n_factors or min(math.ceil(self.gmm_front_end.n_features / 2), 10)
        return GmmBackend("gmm", CUSTOM, kind_of(self.method, n_factors), self.n_components)

    @cached_property
    def backends(self) -> list[Backend]:
        """Those that are fused, and any other that ranks."""
        chosen = [
            *fused_backends(self.background.models, self.background.network, self.network),
            *map(self.ranking_backend, Band),
        ]
        return [*{backend.key: backend for backend in chosen if backend}.values()]

    @property
    def network(self) -> Network | None:
        return network_of(self.embedding) if self.embedding else None

    @property
    def front_end(self) -> FrontEnd:
        """That of the method. A background model brings its own."""
        return self.background.front_end if self.method.uses_eigenspace else self.gmm_front_end

    @cached_property
    def filterbanks(self) -> Filterbanks:
        """The front end with all the outputs that the back ends need."""
        ranking, network = self.ranking_backend(Band.WIDE), self.network
        custom = self.front_end if ranking and ranking.output == CUSTOM else None
        return Filterbanks(masking=self.background.masking, taper=network.taper if network else None, custom=custom)

    def __str__(self) -> str:
        parts, background = [f"method {self.method}"], self.background
        if self.method.uses_eigenspace or background != bundled_background():
            size = f" of {background.space.n_voices} eigenvoices" if self.method.uses_eigenspace else ""
            parts.append(f"background model {background.digest[:8]}{size}")
        if self.embedding:
            parts.append(f"embedding model {self.embedding.source}")
        if isinstance(backend := self.ranking_backend(Band.WIDE), GmmBackend):
            parts.append(f"components {self.n_components or 'sized'}")
            parts += [f"factors {self.n_factors or 'sized'}"] if isinstance(backend.kind, FactoredKind) else []
        if backend and backend.output == CUSTOM:
            size = f"{self.front_end.n_coefficients} coefficients" + (" and deltas" if self.front_end.deltas else "")
            parts.append(f"front end {analysis_of(self.front_end)} with {size}")
        return ", ".join(parts)

    def to_json(self) -> str:
        """All but the background model."""
        sizes = {"n_components": self.n_components, "n_factors": self.n_factors}
        embedding = self.embedding and asdict(self.embedding)
        return json.dumps({"method": self.method, **sizes, **to_plain(self.gmm_front_end), "embedding": embedding})

    @classmethod
    def from_json(cls, text: str, background: Background) -> Self:
        stored = json.loads(text)
        embedding = stored["embedding"] and ModelFile(*(str(stored["embedding"][key]) for key in ("digest", "source")))
        sizes = stored["n_components"], stored["n_factors"]
        return cls(Method(stored["method"]), from_plain(stored), *sizes, background, embedding)
