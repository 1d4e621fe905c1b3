"""Every experiment of Valente and Wellekens, on any corpus."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from voxfactor.audio.clips import Clip
from voxfactor.corpus.sources import find_clips
from voxfactor.eigenvoice.space import Eigenspace
from voxfactor.errors import SettingsError, SourceError
from voxfactor.estimators.eigenvoices import EigenvoiceClassifier, Eigenvoices
from voxfactor.estimators.mixtures import GaussianMixture
from voxfactor.evaluation.pages import Page, gain_text, percent_range, rounded, write_csv
from voxfactor.experiments.cache import Cache
from voxfactor.experiments.corpus import Corpus, Loader, clips_by_speaker, require_disjoint
from voxfactor.experiments.eigenvoice_cells import GPD, ML, SYSTEMS, Condition, Outcome, run_cell
from voxfactor.features.mfcc import Mfcc
from voxfactor.mixture.model import Diagonal, Mixture
from voxfactor.parallel import ordered_map
from voxfactor.progress import tracked

EIGENVOICES = (10, 30, 50)
N_GROUPS = 40
_GROUP_SIZE = 11
_SENTENCES = (2, 5, 7)
_FRONT_END = Mfcc(16, n_filters=26)
_OUTPUTS = ("report.html", "results.csv", "figure-1.png")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Results:
    """`outcomes` is keyed by system, index of the condition and number of eigenvoices."""

    conditions: list[Condition]
    sizes: list[int]
    groups: list[list[str]]
    outcomes: dict[tuple[str, int, int], Outcome]

    def diagnostics(self, size: int) -> tuple[float, float]:
        """The mean relative gains of MCE over ML in distance and in discriminability."""
        pairs = [
            (self.outcomes[GPD, index, size], self.outcomes[ML, index, size]) for index in range(len(self.conditions))
        ]
        distance = np.mean([after.distances / before.distances - 1 for after, before in pairs])
        information = np.mean([after.discriminabilities / before.discriminabilities - 1 for after, before in pairs])
        return float(distance), float(information)


def run(
    enroll: Sequence[str],
    test: str,
    background: str | None,
    out: str | Path,
    *,
    eigenvoices: Iterable[int] = EIGENVOICES,
    n_groups: int = N_GROUPS,
) -> Results:
    """Build spaces on `background`, test groups of 11 speakers, and write the tables, figure and report in `out`.

    The n-th smallest enrolment is tested on trials of n clips.
    """
    cache, sizes = Cache(out, "eigenvoice", _OUTPUTS), sorted(set(eigenvoices))
    enrolment_clips, test_clips, background_clips = _sources(enroll, test, background)
    require_disjoint(background_clips, test_clips)
    loader = Loader(_FRONT_END, cache)
    enrolments, clips = loader.paired(enrolment_clips, test, test_clips)
    population = loader.load(Path(background or test).resolve().name, background_clips)
    for other in (*enrolments, clips):
        population.require_other_audio(other, other.name)
    if known := population.heard & clips.heard:
        _log.warning(
            "%d of the speakers tested share a name with the background's, which flatters the space", len(known)
        )
    conditions = [Condition(enrolment, clips, count) for count, enrolment in enumerate(enrolments, 1)]
    speakers, random = sorted(conditions[0].trials), np.random.default_rng(0)
    if len(speakers) < 2 or not any(conditions[-1].trials.values()):
        raise SourceError(
            f"it needs two speakers, and {len(conditions)} clip(s) of one of them that are not enrolled", test
        )
    n_groups = n_groups if len(speakers) > _GROUP_SIZE else 1
    groups = [sorted(random.permutation(speakers)[:_GROUP_SIZE].tolist()) for _ in range(n_groups)]

    wanted = [*product(dict.fromkeys(reduction for reduction, _ in SYSTEMS.values()), sizes), ("pca", 2)]
    cells = list(product(SYSTEMS, range(len(conditions)), sizes))
    built = ordered_map(lambda key: _space(population, cache, *key), wanted)
    spaces = dict(zip(wanted, tracked("Building spaces", built, len(wanted)), strict=True))

    def work(cell: tuple[str, int, int]) -> Outcome:
        system, index, size = cell
        key = (cell, SYSTEMS[system], population.digest, enrolments[index].digest, clips.digest, groups)
        space = spaces[SYSTEMS[system][0], size]
        stored = cache.read("cell", key) or cache.write("cell", key, run_cell(system, space, conditions[index], groups))
        return Outcome(**stored)

    done = tracked("Training and testing", ordered_map(work, cells, len(cells), portable=True), len(cells))
    results = Results(conditions, sizes, groups, dict(zip(cells, done, strict=True)))
    _write(results, population, spaces["pca", 2], Path(out))
    return results


def _sources(
    enroll: Sequence[str], test: str, background: str | None
) -> tuple[dict[str, list[Clip]], list[Clip], list[Clip]]:
    """One source for both sides is split as in the paper. TIMIT's own halves then serve without a background."""
    shared = [Path(source).resolve() for source in enroll] == [Path(test).resolve()]
    if background is None:
        halves = {path.name.lower(): str(path) for path in Path(test).glob("*")}
        if not shared or not {"train", "test"} <= halves.keys():
            raise SettingsError("give --background: the speech of other people, from which the space is built")
        background, test = halves["train"], halves["test"]
    if Path(background).suffix == ".npz":
        raise SettingsError("here this is the speech to build the spaces from, and not a model", "--background")
    if not shared:
        return {source: find_clips(source) for source in enroll}, find_clips(test), find_clips(background)
    _log.info("%s: each speaker's first 2, 5 and 7 clips are enrolled, and the rest tested", test)
    speakers = clips_by_speaker(find_clips(test))
    enrolments = {f"{count} sentences": [clip for own in speakers for clip in own[:count]] for count in _SENTENCES}
    return enrolments, [clip for own in speakers for clip in own[_SENTENCES[-1] :]], find_clips(background)


def _space(population: Corpus, cache: Cache, reduction: str, size: int) -> Eigenspace:
    key = (population.digest, reduction, size)
    if (stored := cache.read("space", key)) is None:
        model = GaussianMixture(20, covariance_type="diag", max_iter=20, variance_floor=0.01)
        space = Eigenvoices(model, size, reduction=reduction).fit(*population.training_set()).space_
        pooled = space.background
        parts = {"weights": pooled.weights, "means": pooled.means, "variances": pooled.covariance.variances}
        stored = cache.write("space", key, parts | {"voices": space.voices})
    return Eigenspace(Mixture(stored["weights"], stored["means"], Diagonal(stored["variances"])), stored["voices"])


def _figure(space: Eigenspace, condition: Condition, group: Sequence[str]) -> Figure:
    before, after = (condition.fitted(EigenvoiceClassifier(space, mce=mce), group).weights_ for mce in (None, "gpd"))
    figure = Figure((5.6, 4.6), layout="constrained")
    axes = figure.add_subplot(xlabel="Weight of eigenvoice 1", ylabel="Weight of eigenvoice 2")
    axes.plot(*np.stack([before, after]).transpose(2, 0, 1), color="0.7", linewidth=1)
    axes.plot(*before.T, "o", fillstyle="none", label="ML")
    axes.plot(*after.T, "*", markersize=8, label="MCE")
    axes.legend()
    return figure


def _write(results: Results, population: Corpus, plane: Eigenspace, out: Path) -> None:
    rows = []
    for (system, index, size), outcome in results.outcomes.items():
        comparison = outcome.against(results.outcomes[ML, index, size])
        figures = (outcome.error, *outcome.interval, comparison.gain, *comparison.interval)
        names = ("error_rate", "error_low", "error_high", "gain_over_ml", "gain_low", "gain_high")
        where = {"system": system, "condition": str(results.conditions[index]), "eigenvoices": size}
        numbers = {name: rounded(figure) for name, figure in zip(names, figures, strict=True)}
        rows.append(where | {"trials": len(outcome.wrong), **numbers, "finding": comparison.finding})
    write_csv(out / "results.csv", rows)

    page = Page("Minimum classification error training of eigenvoices")
    page.paragraph(
        f"The experiments of Valente and Wellekens, on {len(results.groups)} group(s) of {len(results.groups[0])}"
        f" speakers, drawn at random where there are more than {_GROUP_SIZE}."
        f" The spaces come from {len(population.heard)} speakers of {population.name}, with 16 MFCC and"
        " 20 diagonal components. Decoding is eigenGMM unless a system says otherwise. Intervals are 95% ones over"
        " speakers, who recur across groups. Gain is the share of ML's errors that a system saves."
    )

    def table(title: str, system: str, *, errors: bool, gains: bool) -> None:
        def cell(index: int, size: int) -> str:
            outcome = results.outcomes[system, index, size]
            comparison = outcome.against(results.outcomes[ML, index, size])
            error = f"{outcome.error:.1%}" + ("" if gains else f" ({percent_range(outcome.interval, 1)})")
            gain = f"gain {gain_text(comparison)}"
            return ", ".join([error] * errors + [gain] * gains)

        page.heading(title)
        lines = (
            [str(each), *(cell(index, size) for size in results.sizes)] for index, each in enumerate(results.conditions)
        )
        page.table(["Enrolment and trials", *(f"{size} eigenvoices" for size in results.sizes)], lines)

    table("Table 1. Error with ML estimation", ML, errors=True, gains=False)
    table("Table 2. Error after MCE", GPD, errors=True, gains=False)
    table("Table 3. The gain of MCE", GPD, errors=False, gains=True)
    caption = "Figure 1. One group's speakers in a space of two eigenvoices, before and after MCE."
    page.figure(_figure(plane, results.conditions[-1], results.groups[0]), out / "figure-1.png", caption)
    page.heading("What MCE does to the speakers")
    page.paragraph("The paper found 26.1% more distance between them, and 3.6% more discriminability (eqs 11 and 12).")
    gains = ([str(size), *(f"{gain:+.1%}" for gain in results.diagnostics(size))] for size in results.sizes)
    page.table(("Eigenvoices", "Distance", "Discriminability"), gains)
    for system in SYSTEMS:
        if system not in (ML, GPD):
            table(f"Beyond the tables: {system}", system, errors=True, gains=True)
    page.save(out / "report.html")
