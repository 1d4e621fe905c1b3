"""An evaluation's figures in words, for the terminal and the report alike."""

from voxfactor.evaluation.clips import Evaluation
from voxfactor.evaluation.detection import Detection
from voxfactor.text import counted


def verification_lines(found: Detection | None) -> list[str]:
    if not found:
        return []
    return [
        f"Verification: equal error rate {found.equal_error_rate:.2%}, minimum DCF {found.min_dcf:.3f},"
        f" Cllr {found.cllr:.3f} ({found.n_targets:,} true and {found.n_non_targets:,} false claims)"
    ]


def summary_lines(result: Evaluation) -> list[str]:
    lines, open_set, outcomes = [], result.open_set, []
    if result.interval:
        low, high = result.interval
        lines = [
            f"Closed-set error: {result.error_rate:.2%} (95% interval {low:.2%} to {high:.2%})",
            f"{result.n_errors:,} wrong of {counted(result.n_trials, 'trial')}"
            f" from {counted(result.n_speakers, 'speaker')}, with {result.n_enrolled:,} enrolled",
        ]
        if ranks := [f"top {k}: {error:.2%}" for k, error in result.top_k_errors.items() if 1 < k < result.n_enrolled]:
            lines.append(f"Not in the {', '.join(ranks)}")
        outcomes.append(
            f"{open_set.named_rightly:.1%} named rightly, {open_set.named_wrongly:.1%} wrongly,"
            f" {open_set.called_unknown:.1%} called unknown"
        )
    if open_set.n_stranger_trials:
        outcomes.append(f"{open_set.strangers_named:.1%} of {open_set.n_stranger_trials:,} strangers' clips got a name")
    lines.append(f"At a false-accept rate of {open_set.false_accept:g}: {'; '.join(outcomes) or 'nothing was scored'}")
    lines += verification_lines(result.verification)
    if result.calibration_error is not None:
        lines.append(f"Expected calibration error of the confidence: {result.calibration_error:.3f}")
    if result.n_refused:
        lines.append(f"{counted(result.n_refused, 'clip')} refused; an enrolled speaker's counts as wrong")
    if result.n_left_out:
        lines.append(f"{counted(result.n_left_out, 'clip')} left out for want of a speaker's name")
    return lines
