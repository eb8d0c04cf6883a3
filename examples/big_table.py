"""Adam on minibatches of 300,000 rows, learning the kernel and the inducing points."""

import numpy as np

from polytome import gp

random = np.random.default_rng(0)
y = random.integers(3, size=300_000)
radius = random.uniform(0.2, 2, len(y))
angle = 2 * np.pi * y / 3 + 1.5 * radius + random.normal(0, 0.4, len(y))
X = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])

model = gp.SVGP(gp.Matern52(10.0, [1.0, 1.0]), gp.Softmax(3, n_points=16), inducing_points=X[:50])
fit = gp.fit_adam(model, X[:-5000], y[:-5000], batch_size=256, max_steps=1500)

accuracy = (fit.model.predict_proba(X[-5000:]).argmax(axis=1) == y[-5000:]).mean()
print(f"{fit.message} Held-out accuracy: {accuracy:.3f}")
gp.plot_probability_map(fit.model, X[:400], y[:400]).savefig("big-table.png")
