import time

import gpytorch
import torch
from sklearn.cluster import KMeans

from benchmarks.workers.shared import best_within, load_table, standardised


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


def table(folder, budget):
    (n_inducing, seconds), (X, y, X_test, y_test) = budget, load_table(folder)
    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
    X, X_test = (torch.tensor(part, dtype=torch.float32) for part in standardised(X, X_test))
    torch.manual_seed(0)
    start, labels = time.perf_counter(), torch.tensor(y)
    centres = KMeans(n_inducing, n_init=1, random_state=0).fit(X.cpu()).cluster_centers_
    model = Latents(torch.tensor(centres, dtype=torch.float32), int(y.max()) + 1)
    optimiser = torch.optim.Adam(model.parameters(), 0.03)

    def step():
        rows = torch.randperm(len(X))[:512]
        latents, kl = _marginals(model, X[rows])
        draws = latents.rsample((10,)).log_softmax(-1).mean(0)
        optimiser.zero_grad()
        (torch.nn.functional.nll_loss(draws, labels[rows]) + kl / len(X)).backward()
        optimiser.step()

    @torch.no_grad()
    def predict():
        return _marginals(model, X_test)[0].sample((200,)).softmax(-1).mean(0).cpu().numpy()

    return best_within(seconds, start, step, predict, y_test)
