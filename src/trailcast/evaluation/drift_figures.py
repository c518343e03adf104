"""The plots of the drift comparison."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from trailcast.evaluation.drift import FALSE_ALARM_SHARES, DetectorResult, DriftComparison, InterestHistory

_COLOURS = {"default": "#1f5fbf", "hsmm": "#2a9d8f", "sliding-window": "#d98324", "gradual-forgetting": "#9b5de5"}
_LONGEST_LABEL = 18


def figures(comparison: DriftComparison) -> dict[str, Figure]:
    plots = {
        "Detection against false alarms": _detection(comparison.detectors),
        "Accuracy by new interest": _accuracy(comparison.detectors),
    }
    if comparison.example:
        plots["One visitor's interests"] = _interests(comparison.example)
    return plots


def _detection(results: list[DetectorResult]) -> Figure:
    figure, axes = _plot("Untouched visitors flagged", "Spliced visitors caught")
    for result in results:
        colour = _COLOURS[result.detector]
        axes.plot(FALSE_ALARM_SHARES, result.caught_by_false_alarm_share, color=colour, label=result.detector)
    axes.set_xticks(FALSE_ALARM_SHARES[::5])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def _accuracy(results: list[DetectorResult]) -> Figure:
    """Plot each detector's accuracy by new interest, like Figure 2 of Xu's paper."""
    figure, axes = _plot("Visitors whose alert names it", "")
    topics = list(results[0].accuracy_by_topic)
    places, height = np.arange(len(topics)), 0.8 / len(results)
    for index, result in enumerate(results):
        shares, colour = list(result.accuracy_by_topic.values()), _COLOURS[result.detector]
        axes.barh(places - 0.4 + (index + 0.5) * height, shares, height, color=colour, label=result.detector)
    axes.set_yticks(places, [_short(topic) for topic in topics])
    axes.invert_yaxis()
    axes.grid(axis="y", visible=False)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def _interests(history: InterestHistory) -> Figure:
    """Plot one visitor's interest weights over time, like Table 2 of Xu's paper."""
    figure, axes = _plot("Events (dashed: an alert)", "Interest weight")
    lines = [axes.plot(history.events, weights)[0] for weights in history.weights.values()]
    for event in history.alerts:
        axes.axvline(event, color="grey", linestyle="--", linewidth=1)
    figure.legend(lines, [_short(topic) for topic in history.weights], loc="outside upper center", ncols=3)
    return figure


def _plot(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(layout="constrained")
    return figure, figure.add_subplot(xlabel=x_label, ylabel=y_label)


def _short(topic: str) -> str:
    return topic if len(topic) <= _LONGEST_LABEL else "…" + topic[1 - _LONGEST_LABEL :]
