"""The report's plots. Each takes `Findings` and returns a Matplotlib figure."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from polytome.report.findings import Findings

_INK, _ACCENT, _FAINT = "#1f5f8b", "#c2571a", "#888888"
_MOST_NAMED_CLASSES = 120
_MOST_NUMBERED_CLASSES = 15
_MOST_BARS = 15


def _canvas(width: float = 4.8, height: float = 3.6) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _short(names: Iterable[object]) -> list[str]:
    printable = ("".join(c if c.isprintable() else " " for c in str(name)) for name in names)
    return [name if len(name) <= 24 else name[:23] + "…" for name in printable]


def plot_error_curve(findings: Findings) -> Figure:
    """The error among the most confident items, against their share."""
    figure, axes = _canvas()
    m, limit = findings.metrics, findings.model.promise.max_error
    axes.plot(*m.error_curve.T, color=_INK, clip_on=False)
    if limit := limit * (limit < 1):
        axes.axhline(limit, color=_FAINT, linestyle="--", label="limit")
    if m.accepted_error is not None:
        axes.plot(
            m.accepted, m.accepted_error, "o", color=_ACCENT, label="the policy", clip_on=False
        )
    top = 1.15 * max(limit, m.error_curve[:, 1].max(), m.accepted_error or 0, 0.001)
    axes.set(xlabel="share accepted", ylabel="error among them", xlim=(0, 1), ylim=(0, min(top, 1)))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    if limit or m.accepted:
        axes.legend(frameon=False)
    return figure


def plot_reliability(findings: Findings) -> Figure:
    """How often the model is right, against how sure it says it is."""
    figure, axes = _canvas()
    confidence, accuracy, counts = findings.metrics.reliability.T
    axes.plot((0, 1), (0, 1), color=_FAINT, linestyle="--")
    sizes = 12 + 160 * np.sqrt(counts / counts.max())
    axes.scatter(confidence, accuracy, sizes, color=_INK, alpha=0.8, linewidths=0, clip_on=False)
    axes.set(xlabel="stated confidence", ylabel="share right", xlim=(0, 1), ylim=(0, 1))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return figure


def plot_confusion(findings: Findings) -> Figure:
    """Each true class's items by predicted class, shaded so that rare mistakes still show."""
    counts, names = findings.metrics.confusion, _short(findings.model.classes)
    side = float(np.clip(3 + 0.3 * len(names), 4, 11))
    figure, axes = _canvas(side, side * 0.92)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1), interpolation="nearest")
    axes.set(xlabel="predicted", ylabel="true", xticks=[], yticks=[])
    if len(names) <= _MOST_NAMED_CLASSES:
        style = {"fontsize": min(10, 560 / len(names)), "parse_math": False}
        upright = sum(map(len, names)) > 8 * side
        axes.set_xticks(range(len(names)), names, rotation=90 * upright, **style)  # type: ignore[arg-type]
        axes.set_yticks(range(len(names)), names, **style)  # type: ignore[arg-type]
    if len(names) <= _MOST_NUMBERED_CLASSES:
        for true, predicted in zip(*np.nonzero(counts), strict=True):
            colour = "white" if shares[true, predicted] > 0.35 else "black"
            axes.text(
                predicted, true, counts[true, predicted], ha="center", va="center", color=colour
            )
    return figure


def plot_importance(findings: Findings) -> Figure:
    """The columns, or sets of image features, that matter most."""
    top = dict(list(findings.importance.items())[:_MOST_BARS])
    figure, axes = _canvas(height=max(1.6, 0.8 + 0.22 * len(top)))
    axes.barh(range(len(top)), list(top.values()), color=_INK)
    axes.set_yticks(range(len(top)), _short(top), parse_math=False)
    axes.invert_yaxis()
    learned = bool(findings.model.training.feature_shares)
    axes.set_xlabel(
        "share of the weight that the model gives" if learned else "change when shuffled (nats)"
    )
    return figure


def plot_training(findings: Findings) -> Figure:
    """The loss while training, for one member of each family."""
    curves = {name: curve for name, curve in findings.model.training.curves.items() if len(curve)}
    figure = Figure(figsize=(4.8, 1.4 + 1.2 * len(curves)), layout="constrained")
    for index, (name, (steps, training, held_out)) in enumerate(
        ((n, c.T) for n, c in curves.items()), 1
    ):
        axes = figure.add_subplot(len(curves), 1, index)
        axes.spines[["top", "right"]].set_visible(False)
        for label, colour, losses in (
            ("training", _INK, training),
            ("held out", _ACCENT, held_out),
        ):
            if not np.isnan(losses).all():
                axes.plot(steps, losses, color=colour, label=label)
        axes.set(ylabel="loss per item", xlabel="step" * (index == len(curves)), ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.legend(frameon=False, title=name, ncols=2, alignment="right")
    return figure
