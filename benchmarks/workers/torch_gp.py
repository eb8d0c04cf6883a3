import itertools
import time

import gpytorch
import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from benchmarks.workers.shared import (
    best_within,
    disagreement,
    load_mnist,
    load_table,
    standardised,
    without_class,
)


class Latents(gpytorch.models.ApproximateGP):
    """One latent function for each class, sharing a kernel and inducing points."""

    def __init__(self, points, n_classes):
        q = gpytorch.variational.MeanFieldVariationalDistribution(
            len(points), batch_shape=torch.Size([n_classes])
        )
        strategy = gpytorch.variational.VariationalStrategy(self, points, q)
        super().__init__(
            gpytorch.variational.IndependentMultitaskVariationalStrategy(strategy, n_classes)
        )
        matern = gpytorch.kernels.MaternKernel(2.5, ard_num_dims=points.shape[1])
        matern.lengthscale = points.shape[1] ** 0.5
        self.kernel = gpytorch.kernels.ScaleKernel(matern)
        self.kernel.outputscale = 5.0

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(x.new_zeros(x.shape[:-1]), self.kernel(x))


def _marginals(model, x):
    """Whitened marginals with one Cholesky factor, where the library's call takes one per class."""
    strategy = model.variational_strategy.base_variational_strategy
    q, Z = strategy._variational_distribution, strategy.inducing_points
    factor = model.kernel(Z).add_jitter(1e-4).cholesky()
    A = torch.linalg.solve_triangular(factor.to_dense(), model.kernel(Z, x).to_dense(), upper=False)
    residual = (model.kernel.outputscale - A.square().sum(0)).clamp_min(1e-6)
    variance = residual[:, None] + A.square().T @ q.variational_stddev.square().T
    kl = (
        0.5 * (q.variational_mean**2 + q.variational_stddev**2 - 1).sum()
        - q.variational_stddev.log().sum()
    )
    return torch.distributions.Normal(A.T @ q.variational_mean.T, variance.sqrt()), kl


def _trainer(X, y, n_inducing):
    """A training step, and a function that draws (200, rows, classes) probabilities."""
    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(0)
    centres = KMeans(n_inducing, n_init=1, random_state=0).fit(X).cluster_centers_
    X, labels = torch.tensor(X, dtype=torch.float32), torch.tensor(y)
    model = Latents(torch.tensor(centres, dtype=torch.float32), int(y.max()) + 1)
    optimiser = torch.optim.Adam(model.parameters(), 0.03)

    def step():
        rows = torch.randperm(len(X))[:512]
        optimiser.zero_grad()
        _loss(model, X[rows], labels[rows], len(X)).backward()
        optimiser.step()

    return step, lambda rows: _draws(model, torch.tensor(rows, dtype=torch.float32))


def _loss(model, x, labels, n_rows):
    latents, kl = _marginals(model, x)
    draws = latents.rsample((10,)).log_softmax(-1).mean(0)
    return torch.nn.functional.nll_loss(draws, labels) + kl / n_rows


@torch.no_grad()
def _draws(model, x):
    return _marginals(model, x)[0].sample((200,)).softmax(-1).cpu().numpy()


def table(folder, budget):
    (n_inducing, seconds), (X, y, X_test, y_test) = budget, load_table(folder)
    (X, X_test), start = standardised(X, X_test), time.perf_counter()
    step, draws = _trainer(X, y, n_inducing)
    return best_within(seconds, start, step, lambda: draws(X_test).mean(axis=0), y_test)


def left_out(data, label, budget):
    """Digits are read as their first 50 principal components."""
    X, y, X_test, is_new = without_class(data, label)
    if X.ndim > 2:
        flat = [images.reshape(len(images), -1).astype("float32") for images in (X, X_test)]
        components = PCA(50, random_state=0).fit(flat[0])
        scale = components.explained_variance_.mean() ** 0.5
        X, X_test = (components.transform(each) / scale for each in flat)
    else:
        X, X_test = standardised(X, X_test)
    start, (step, draws) = time.perf_counter(), _trainer(X, y, budget[0])
    while time.perf_counter() - start < budget[1]:
        step()
    return {"epistemic": disagreement(draws(X_test)), "is_new": is_new}


def deep_mnist(path, seconds):
    """The convnet of Keras's MNIST example in front of the kernel, scored 20 times on the way."""
    X, y, X_test, y_test = load_mnist(path)
    X, X_test = (torch.tensor(each[:, None] / 255, dtype=torch.float32) for each in (X, X_test))
    torch.manual_seed(0)
    start, labels, layers = time.perf_counter(), torch.tensor(y).long(), torch.nn
    network = layers.Sequential(
        *(layers.Conv2d(1, 32, 3), layers.MaxPool2d(2), layers.ReLU()),
        *(layers.Conv2d(32, 64, 3), layers.MaxPool2d(2), layers.ReLU()),
        *(layers.Flatten(), layers.Dropout(0.5), layers.Linear(1600, 16)),
    ).to(memory_format=torch.channels_last)
    model = Latents(torch.randn(64, 16), 10)
    rates = [{"params": network.parameters(), "lr": 1e-3}, {"params": model.parameters()}]
    optimiser, attempts = torch.optim.Adam(rates, 0.01), []
    batches = (rows for _ in itertools.count() for rows in torch.randperm(len(X)).split(128))
    for deadline in (deadlines := np.linspace(0, seconds, 21)[1:]):
        network.train()
        while time.perf_counter() - start < deadline:
            optimiser.zero_grad()
            _loss(model, network(X[rows := next(batches)]), labels[rows], len(X)).backward()
            optimiser.step()
        paused = time.perf_counter()
        with torch.no_grad():
            features = torch.cat([network.eval()(some) for some in X_test.split(500)])
        attempts.append(_draws(model, features).mean(axis=0))
        start += time.perf_counter() - paused
    errors = np.array([100 * (each.argmax(axis=1) != y_test).mean() for each in attempts])
    best = errors.argmin()
    found = {"seconds": deadlines[best], "probabilities": attempts[best], "labels": y_test}
    return found | {"curve": np.column_stack([deadlines, errors])}
