"""Pictures of prior samples and posteriors. Each function returns a Matplotlib figure."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from polytome.errors import InputError
from polytome.gp.checks import checked_inputs
from polytome.gp.entropy import Uncertainty
from polytome.gp.mcmc import Draws
from polytome.gp.sampling import PriorSample
from polytome.gp.svgp import SVGP

# Enough draws for a smooth curve; more only add waiting.
_PLOT_DRAWS = 200
_CAUSES = "aleatoric: classes overlap", "epistemic: too little data"


def _colour(index: int) -> tuple[float, ...]:
    return colormaps["tab10"](index % 10)


def _names(class_names: Sequence[str] | None, n_classes: int) -> list[str]:
    if class_names is None:
        return [f"class {index}" for index in range(n_classes)]
    if len(class_names) != n_classes:
        raise InputError(f"Give {n_classes} class names, not {len(class_names)}.")
    # Dollar signs would start Matplotlib's mathematics.
    return [str(name).replace("$", r"\$") for name in class_names]


def _span(X: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    margin = share * np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0), 1)
    return X.min(axis=0) - margin, X.max(axis=0) + margin


def _checked(model: SVGP | Draws, X: Any, y: Any, n_columns: int) -> tuple[Any, ...]:
    svgp = model.model if isinstance(model, Draws) else model
    X, y = svgp.checked_data(X, y)
    if X.shape[1] != n_columns:
        raise InputError(f"This plot needs {n_columns} input column(s), and X has {X.shape[1]}.")
    predictor = model.thinned(_PLOT_DRAWS) if isinstance(model, Draws) else model
    return predictor, X, y, *_span(X, 0.05)


def plot_prior_sample(sample: PriorSample, class_names: Sequence[str] | None = None) -> Figure:
    """Latent values as dots and one-hot labels as lines, for one input column."""
    if sample.X.shape[1] != 1:
        raise InputError(f"This plot needs 1 input column, and X has {sample.X.shape[1]}.")
    figure = Figure(figsize=(9, 4), layout="constrained")
    axes = figure.subplots()
    order = sample.X[:, 0].argsort()
    x, n_classes = sample.X[order, 0], sample.one_hot.shape[1]
    for index, name in enumerate(_names(class_names, n_classes)):
        axes.plot(x, sample.one_hot[order, index], color=_colour(index), label=name)
    for index, latent in enumerate(sample.latents[order].T, n_classes - sample.latents.shape[1]):
        axes.plot(x, latent, ".", color=_colour(index))
    axes.set(xlabel="x", ylabel="latent value (dots), one-hot label (lines)")
    figure.legend(loc="outside upper center", ncols=min(n_classes, 6), frameon=False)
    return figure


def plot_posterior(
    model: SVGP | Draws, X: Any, y: Any, class_names: Sequence[str] | None = None
) -> Figure:
    """Training labels, class probabilities, and latent means with two standard deviations."""
    model, X, y, low, high = _checked(model, X, y, 1)
    grid = np.linspace(low, high, 300)
    probabilities = np.asarray(model.predict_proba(grid))
    mean, variance = map(np.asarray, model.predict_latent(grid))
    names, x = _names(class_names, probabilities.shape[1]), grid[:, 0]
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    labels, chances, latents = figure.subplots(3, sharex=True, height_ratios=(1, 2, 4))
    for index in range(len(names)):
        labels.plot(X[y == index, 0], y[y == index], "|", color=_colour(index))
        chances.plot(x, probabilities[:, index], color=_colour(index))
    for index, (centre, spread) in enumerate(zip(mean.T, 2 * np.sqrt(variance).T, strict=True)):
        colour = _colour(index + len(names) - mean.shape[1])
        latents.plot(x, centre, color=colour)
        latents.fill_between(x, centre - spread, centre + spread, color=colour, alpha=0.15, lw=0)
    labels.set(yticks=range(len(names)), yticklabels=names, ylim=(-0.6, len(names) - 0.4))
    chances.set(ylabel="probability", ylim=(-0.05, 1.05))
    latents.set(xlabel="x", ylabel="latent mean ± 2 sd", xlim=(x[0], x[-1]))
    return figure


def plot_probability_map(
    model: SVGP | Draws, X: Any, y: Any, class_names: Sequence[str] | None = None
) -> Figure:
    """Each class's probability over two input columns, with the training rows on top."""
    model, X, y, low, high = _checked(model, X, y, 2)
    first, second = np.meshgrid(*np.linspace(low, high, 80).T)
    probabilities = np.asarray(model.predict_proba(np.column_stack([first.flat, second.flat])))
    names = _names(class_names, probabilities.shape[1])
    across = min(len(names), 4)
    down = -(-len(names) // across)
    figure = Figure(figsize=(3.2 * across + 1, 3.2 * down), layout="constrained")
    for index, name in enumerate(names):
        axes = figure.add_subplot(down, across, index + 1)
        surface = probabilities[:, index].reshape(first.shape)
        shading = axes.contourf(first, second, surface, np.linspace(0, 1, 21), cmap="Blues")
        axes.scatter(X[y != index, 0], X[y != index, 1], s=6, color="0.55")
        axes.scatter(
            X[y == index, 0], X[y == index, 1], s=14, color="tab:orange", edgecolors="black", lw=0.4
        )
        axes.set_title(name)
    figure.colorbar(shading, ax=figure.axes, label="probability", ticks=(0, 0.5, 1))
    return figure


def draw_uncertainty(
    uncertainty: Callable[[np.ndarray], Uncertainty],
    X: np.ndarray,
    y: np.ndarray,
    class_names: Sequence[str],
    axis_names: Sequence[str],
) -> Figure:
    """Over one or two columns, reaching past the rows. `y` holds their class numbers."""
    if X.shape[1] > 2:
        raise InputError(f"This plot needs 1 or 2 input columns, and X has {X.shape[1]}.")
    low, high = _span(X, 0.3)
    axes_values = np.linspace(low, high, 300 if X.shape[1] == 1 else 50).T
    grid = np.meshgrid(*axes_values)
    parts = uncertainty(np.column_stack([each.ravel() for each in grid]))
    labels = dict(zip(("xlabel", "ylabel"), _names(axis_names, X.shape[1]), strict=False))
    top = max(float(np.max(parts)), 1e-3)
    figure = Figure(figsize=(9.5, 4.4), layout="constrained")
    if X.shape[1] == 1:
        panels = [figure.subplots()]
        panels[0].stackplot(grid[0], *parts, labels=_CAUSES, colors=("0.75", "#7b4a94"))
        panels[0].set(ylabel="entropy, in nats", xlim=(low[0], high[0]), **labels)
        heights = -0.04 * top * (1 + y % 10)
        X = np.column_stack([X, heights])
    else:
        panels = figure.subplots(1, 2, sharex=True, sharey=True)
        for axes, part, cause in zip(panels, parts, _CAUSES, strict=True):
            levels, surface = np.linspace(0, top, 21), part.reshape(grid[0].shape)
            shading = axes.contourf(*grid, surface, levels, cmap="Greys", vmax=1.3 * top)
            axes.set(title=cause, **labels)
        figure.colorbar(shading, ax=panels, label="entropy, in nats", format="%.2f")
    names = _names(class_names, len(class_names))
    for axes in panels:
        dots = [
            axes.scatter(X[y == n, 0], X[y == n, 1], s=7, color=_colour(n))
            for n in range(len(names))
        ]
    handles, titles = panels[0].get_legend_handles_labels()
    if 1 < len(names) <= 10:
        handles, titles = handles + dots, titles + names
    if handles:
        figure.legend(handles, titles, loc="outside upper center", ncols=5, frameon=False)
    return figure


def plot_uncertainty(
    model: SVGP | Draws, X: Any, y: Any, class_names: Sequence[str] | None = None
) -> Figure:
    """The two parts of the entropy over one or two input columns, with the training rows."""
    X = checked_inputs(X)
    model, X, y, *_ = _checked(model, X, y, X.shape[1])
    n_classes = (model.model if isinstance(model, Draws) else model).likelihood.n_classes
    names = class_names or _names(None, n_classes)
    return draw_uncertainty(model.uncertainty, X, y, names, ["x", "y"][: X.shape[1]])
