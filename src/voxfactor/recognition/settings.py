"""What a database remembers about how its speakers are modelled."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias

from voxfactor.choices import Analysis, Method
from voxfactor.embedding.files import ModelFile
from voxfactor.embedding.network import Network, front_end_for, network_of
from voxfactor.errors import SettingsError
from voxfactor.features.bands import TwoBands
from voxfactor.features.catalogue import FRONT_ENDS, analysis_of, from_plain, to_plain
from voxfactor.features.front_end import FrontEnd
from voxfactor.features.mfcc import Mfcc
from voxfactor.mixture.em import Recipe
from voxfactor.mixture.kinds import FactoredKind, Kind, PlainKind
from voxfactor.recognition.background import Background

Size: TypeAlias = int | Literal["sized", "auto"]

_MOST_COMPONENTS = 2048
_MOST_SIZED_COMPONENTS = 64
_PRIOR_FRAMES_PER_FEATURE = 4 / 3
_ITERATIONS = 15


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


@dataclass(frozen=True)
class Settings:
    """A size of None follows the data: components grow with a speaker's frames, factors with the features."""

    method: Method = Method.AUTO
    own_front_end: FrontEnd = field(default_factory=Mfcc)
    n_components: int | None = None
    n_factors: int | None = None
    background: Background | None = None
    embedding: ModelFile | None = None

    def __post_init__(self) -> None:
        if self.n_components is not None and self.n_components not in range(1, _MOST_COMPONENTS + 1):
            raise SettingsError(f"a model has 1 to {_MOST_COMPONENTS} components, not {self.n_components}")
        if self.n_factors is not None and self.n_factors not in range(1, self.own_front_end.n_features + 1):
            raise SettingsError(f"a model has 1 to {self.own_front_end.n_features} factors, not {self.n_factors}")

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
        if background and not chosen.needs_background and method in (None, Method.AUTO):
            chosen = Method.EIGENDISTANCE
        if isinstance(front_end, str):
            if front_end not in list(Analysis):
                raise SettingsError(f"the front end is one of {', '.join(Analysis)}, not {front_end!r}")
            other = FRONT_ENDS[Analysis(front_end)](deltas=self.own_front_end.deltas)
            front_end = self.own_front_end if front_end == analysis_of(self.own_front_end) else other
        given: dict[str, Any] = {
            name: None if size in ("sized", "auto") else size for name, size in sizes.items() if size is not None
        }
        if front_end not in (None, self.own_front_end):
            given["own_front_end"] = front_end
        if chosen is Method.AUTO and any(value is not None for value in given.values()):
            if method is not None:
                raise SettingsError("the auto method sets its own sizes and front end; give another method with them")
            chosen = Method.MFA_SHARED_NOISE
        model = None if embedding == "none" else embedding or self.embedding
        if model and chosen is not Method.AUTO:
            raise SettingsError(f"an embedding model joins the auto method, not {chosen}; 'none' detaches it")
        if chosen.needs_background:
            if given:
                raise SettingsError(f"with the {chosen} method, the background model sets the sizes and the front end")
            return replace(
                self, method=chosen, background=background or self.background or Background.load(), embedding=None
            )
        if background:
            raise SettingsError(f"the {chosen} method uses no background model; map, eigenvoice and eigendistance do")
        if given.get("n_factors") and isinstance(kind_of(chosen, 1), PlainKind):
            raise SettingsError("a GMM has no factors; choose one of the mfa methods")
        return replace(self, method=chosen, embedding=model, **given)

    @property
    def active_background(self) -> Background | None:
        """A background model is kept through other methods, since the database may hold its only copy."""
        return self.background if self.method.needs_background else None

    @property
    def front_end(self) -> FrontEnd:
        """The front end of a method other than the default. A background model brings its own."""
        return self.active_background.front_end if self.active_background else self.own_front_end

    @property
    def network(self) -> Network | None:
        return network_of(self.embedding) if self.embedding else None

    @property
    def voice_front_end(self) -> TwoBands:
        """The front end of the voiceprints, which every method has."""
        return front_end_for(self.network)

    def recipe(self, n_frames: int) -> Recipe:
        """How to fit a speaker who has this many frames of speech."""
        n_features = self.own_front_end.n_features
        sized = min(1 << int(math.log2(max(math.sqrt(n_frames) / 2, 1))), _MOST_SIZED_COMPONENTS)
        return Recipe(
            kind_of(self.method, self.n_factors or min(math.ceil(n_features / 2), 10)),
            self.n_components or sized,
            max_iter=_ITERATIONS,
            prior_strength=_PRIOR_FRAMES_PER_FEATURE * n_features,
        )

    def __str__(self) -> str:
        parts = [f"method {self.method}"]
        if self.method is Method.AUTO:
            return ", ".join([*parts, *([f"embedding model {self.embedding.source}"] if self.embedding else [])])
        if background := self.active_background:
            parts.append(f"background model {background.digest[:8]} of {background.space.n_voices} eigenvoices")
        else:
            parts.append(f"components {self.n_components or 'sized'}")
            if isinstance(kind_of(self.method, 1), FactoredKind):
                parts.append(f"factors {self.n_factors or 'sized'}")
        parts.append(f"front end {analysis_of(self.front_end)} with {self.front_end.n_coefficients} coefficients")
        return ", ".join(parts) + (" and deltas" if self.front_end.deltas else "")

    def to_json(self) -> str:
        sizes = {"n_components": self.n_components, "n_factors": self.n_factors}
        digest = self.background and self.background.digest
        models = {"background": digest, "embedding": self.embedding and asdict(self.embedding)}
        return json.dumps({"method": self.method, **sizes, **to_plain(self.own_front_end), **models})

    @classmethod
    def from_json(cls, text: str, find_background: Callable[[str], Background]) -> Self:
        stored = json.loads(text)
        method = Method(stored["method"])
        background = find_background(stored["background"]) if stored["background"] or method.needs_background else None
        embedding = stored["embedding"] and ModelFile(
            str(stored["embedding"]["digest"]), str(stored["embedding"]["source"])
        )
        return cls(method, from_plain(stored), stored["n_components"], stored["n_factors"], background, embedding)
