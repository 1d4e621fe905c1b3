"""Every experiment of Yamamoto et al., on any corpus."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from voxfactor.corpus.sources import find_clips
from voxfactor.evaluation.pages import Page, gain_text, percent_range, rounded, write_csv
from voxfactor.experiments import corpus
from voxfactor.experiments.cache import Cache
from voxfactor.experiments.cells import ML_ITERATIONS, PRIOR_STRENGTH, Cell, Outcome, recipe_components, run_cell
from voxfactor.experiments.corpus import Corpus
from voxfactor.experiments.mfa_claims import Claim, further_claims, papers_claims
from voxfactor.experiments.mfa_design import Design
from voxfactor.experiments.mfa_figures import figures
from voxfactor.features.mel_cepstrum import MelCepstrum
from voxfactor.parallel import ordered_map
from voxfactor.progress import tracked

COMPONENTS = (4, 8, 16, 32, 64)
FACTORS = (2, 4, 6, 8, 10)
_OUTPUTS = ("report.html", "results.csv", "comparisons.csv", *(f"figure-{number}.png" for number in range(1, 6)))
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Results:
    enrolments: list[Corpus]
    trials: Corpus
    design: Design
    outcomes: dict[Cell, Outcome]
    papers_claims: list[Claim]
    further_claims: list[Claim]


def run(
    enroll: Sequence[str],
    test: str,
    out: str | Path,
    *,
    components: Iterable[int] = COMPONENTS,
    factors: Iterable[int] = FACTORS,
    beyond_paper: bool = True,
) -> Results:
    """Train on each `enroll` source, identify `test`, and write the tables, figures and report in `out`."""
    cache = Cache(out, "mfa", _OUTPUTS)
    sources = {source: find_clips(source) for source in enroll}
    test_clips = sources.get(test) or find_clips(test)
    for source in sources:
        if Path(source).resolve() == Path(test).resolve():
            _log.info("%s: the last fifth of each speaker's clips are the trials, and the rest are enrolled", test)
            sources[source], test_clips = corpus.split(sources[source])
    enrolments, trials = corpus.Loader(MelCepstrum(), cache).paired(sources, test, test_clips)
    sized = recipe_components(enrolments[-1].frames_per_speaker)
    design = Design(sorted(set(components)), sorted(set(factors)), len(enrolments), sized, beyond_paper)
    cells = design.cells()
    done = ordered_map(
        lambda cell: run_cell(cell, enrolments[cell.enrolment], trials, cache), cells, len(cells), portable=True
    )
    outcomes = dict(zip(cells, tracked("Training and testing", done, len(cells)), strict=True))
    claims = list(papers_claims(design, outcomes, [each.name for each in enrolments]))
    claims = [claim for claim in claims if claim.system is not claim.baseline]
    further = list(further_claims(design, outcomes)) if beyond_paper else []
    results = Results(enrolments, trials, design, outcomes, claims, further)
    _write(results, Path(out))
    return results


def _write(results: Results, out: Path) -> None:
    names, trials = [each.name for each in results.enrolments], results.trials
    outcomes = sorted(
        results.outcomes.values(), key=lambda o: (o.cell.enrolment, o.cell.model, o.n_factors, o.n_parameters)
    )
    write_csv(out / "results.csv", [_result_row(outcome, names) for outcome in outcomes])
    claims = results.papers_claims + results.further_claims
    write_csv(out / "comparisons.csv", [_comparison_row(claim) for claim in claims])

    page = Page("Mixtures of factor analyzers for speaker identification")
    amounts = "; ".join(f"{each.name}, {each.frames_per_speaker / 100:.0f} s" for each in results.enrolments)
    page.paragraph(
        f"The experiments of Yamamoto, Nankaku, Miyajima, Tokuda and Kitamura, on {len(trials.speakers):,} trials"
        f" of {len(set(trials.speakers))} speakers from {trials.name}. Speech enrolled for each speaker:"
        f" {amounts}. Features are 12 mel-cepstra at 10 kHz. ML is at most {ML_ITERATIONS} iterations of EM."
    )
    page.paragraph(
        f"Each curve runs through {', '.join(map(str, results.design.components))} components (M); q is the number of"
        " factors. The band is the first curve's 95% interval. Systems share their trials, so the paired comparisons"
        " below are far tighter than that."
    )
    for number, (figure, caption) in enumerate(figures(results.design, results.outcomes, names), 1):
        page.figure(figure, out / f"figure-{number}.png", f"Figure {number}. {caption}")
    page.heading("The paper's claims")
    page.paragraph(
        "Gain is the share of the baseline's errors that the system saves, with a 95% bootstrap interval over speakers;"
        " the finding follows that interval. p is from McNemar's exact test on the trials. Where a claim names no size,"
        " each side has its best on these trials. Nothing is corrected for the number of comparisons."
    )
    _claims_table(page, results.papers_claims)
    if results.further_claims:
        page.heading("Beyond the paper")
        page.paragraph(
            f"MAP starts from a model of everyone, with a prior of {PRIOR_STRENGTH} frames a component."
            " VB is variational Bayes, which chooses each speaker's sizes."
        )
        _claims_table(page, results.further_claims)
    page.heading("Every system")
    page.table(
        ("System", "Enrolment", "Parameters", "Error", "95% interval"),
        (
            (
                str(o.cell),
                names[o.cell.enrolment],
                f"{o.n_parameters:,.0f}",
                f"{o.error:.2%}",
                percent_range(o.interval, 1),
            )
            for o in outcomes
        ),
    )
    page.save(out / "report.html")


def _claims_table(page: Page, claims: Iterable[Claim]) -> None:
    rows = (
        (
            f"{claim.statement}.\n{claim.system.cell} against {claim.baseline.cell}.",
            f"{claim.system.error:.1%} against {claim.baseline.error:.1%}",
            gain_text(claim.comparison),
            f"{claim.comparison.p_value:.2g}",
            claim.comparison.finding,
        )
        for claim in claims
    )
    page.table(("Claim", "Errors", "Gain", "p", "Finding"), rows)


def _result_row(outcome: Outcome, names: Sequence[str]) -> Mapping[str, object]:
    return {
        "enrolment": names[outcome.cell.enrolment],
        "model": outcome.cell.model,
        "training": outcome.cell.training,
        "components": f"{outcome.n_components:.4g}",
        "factors": f"{outcome.n_factors:.3g}" if outcome.n_factors else None,
        "parameters": round(outcome.n_parameters),
        "mce_epochs": outcome.n_epochs if outcome.cell.mce else None,
        "trials": len(outcome.wrong),
        "errors": int(outcome.wrong.sum()),
        "error_rate": round(outcome.error, 5),
        "error_low": round(outcome.interval[0], 5),
        "error_high": round(outcome.interval[1], 5),
    }


def _comparison_row(claim: Claim) -> Mapping[str, object]:
    comparison = claim.comparison
    return {
        "claim": claim.statement,
        "system": str(claim.system.cell),
        "baseline": str(claim.baseline.cell),
        "error_rate": round(claim.system.error, 5),
        "baseline_error_rate": round(claim.baseline.error, 5),
        "gain": rounded(comparison.gain),
        "gain_low": rounded(comparison.interval[0]),
        "gain_high": rounded(comparison.interval[1]),
        "trials_fixed": comparison.n_fixed,
        "trials_broken": comparison.n_broken,
        "mcnemar_p": float(f"{comparison.p_value:.3g}"),
        "finding": claim.comparison.finding,
    }
