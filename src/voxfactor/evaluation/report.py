"""One HTML file about an evaluation."""

from collections.abc import Mapping
from pathlib import Path
from statistics import NormalDist

import numpy as np
from matplotlib.figure import Figure

from voxfactor.arrays import Array, unit_length
from voxfactor.evaluation.clips import Evaluation, confidences, split_ratios
from voxfactor.evaluation.detection import error_curve, reliability
from voxfactor.evaluation.pages import Page
from voxfactor.evaluation.pictures import any_script, label_of
from voxfactor.evaluation.summary import summary_lines

_TICKS = (0.001, 0.005, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6)
_MOST_CONFUSIONS = 30
_MOST_LABELS = 100
_BLUE, _RED = "#1f6fb2", "#c0392b"


def det_figure(targets: Array, non_targets: Array) -> Figure:
    def deviates(shares: Array) -> Array:
        return np.array([*map(NormalDist().inv_cdf, np.clip(shares, 1e-6, 1 - 1e-6))])

    misses, accepts = error_curve(targets, non_targets)
    corners = np.flatnonzero(np.r_[True, np.diff(misses) > 0] | np.r_[np.diff(misses) > 0, True])
    figure, ticks = Figure((5.2, 4.8), layout="constrained"), deviates(np.array(_TICKS))
    limits, labels = (ticks[0] - 0.2, ticks[-1]), [f"{100 * tick:g}" for tick in _TICKS]
    axes = figure.add_subplot(
        xlim=limits, ylim=limits, xlabel="False claims accepted, %", ylabel="True claims missed, %"
    )
    axes.plot(*(np.maximum(deviates(shares[corners]), limits[0] + 0.02) for shares in (accepts, misses)), color=_BLUE)
    axes.plot(limits, limits, ":", color="grey")
    axes.set_xticks(ticks, labels)
    axes.set_yticks(ticks, labels)
    axes.grid(alpha=0.3)
    return figure


def _reliability_figure(result: Evaluation) -> Figure:
    counts, stated, true = reliability(*confidences(result.trials))
    figure, limits = Figure((5.2, 4.8), layout="constrained"), (-0.04, 1.04)
    axes = figure.add_subplot(xlim=limits, ylim=limits, xlabel="Confidence", ylabel="Share that was right")
    axes.plot(limits, limits, ":", color="grey")
    axes.scatter(stated, true, 20 + 400 * counts / counts.sum(), _BLUE)
    return figure


def _map_figure(result: Evaluation, coordinates: Mapping[str, Array]) -> Figure:
    points = unit_length(np.array(list(coordinates.values())))
    points -= points.mean(0)
    places = dict(zip(coordinates, points @ np.linalg.eigh(points.T @ points)[1][:, :-3:-1], strict=True))
    figure = Figure((9, 6.5), layout="constrained")
    axes = figure.add_subplot(xticks=[], yticks=[])
    for each in result.confusions[:_MOST_CONFUSIONS]:
        ends = np.array([places[each.speaker], places[each.taken_for]])
        axes.plot(*ends.T, color=_RED, alpha=0.5, linewidth=0.5 + 3 * each.count / result.confusions[0].count)
    axes.plot(*np.array(list(places.values())).T, "o", markersize=4, color=_BLUE)
    for name, place in list(places.items()) if len(places) <= _MOST_LABELS else []:
        axes.annotate(label_of(name), place, (3, 3), textcoords="offset points", fontsize=8, parse_math=False)
    return figure


def write_report(path: Path, result: Evaluation, coordinates: Mapping[str, Array]) -> None:
    page = Page("Speaker identification report")
    for line in summary_lines(result):
        page.paragraph(line)
    if result.verification:
        page.heading("Missed and false claims")
        page.figure(det_figure(*split_ratios(result.trials)), None, "DET curve. Equal errors lie on the dotted line.")
    if result.trials:
        page.heading("Does the confidence hold up?")
        caption = (
            "Clips in tenths of confidence; a dot's area follows their number. Honest ones lie on the dotted line."
        )
        page.figure(_reliability_figure(result), None, caption)
    page.heading("Confusions")
    rows = [(each.speaker, each.taken_for, str(each.count)) for each in result.confusions[:_MOST_CONFUSIONS]]
    if rows:
        page.table(("Speaker", "Taken for", "Clips"), rows)
    else:
        page.paragraph("No enrolled speaker was taken for another.")
    if len(coordinates) > 1:
        page.heading("Map of the speakers")
        caption = "The two main axes of the speakers' places in the eigenspace. Red lines join those who were confused."
        with any_script():
            page.figure(_map_figure(result, coordinates), None, caption)
    page.save(path)
