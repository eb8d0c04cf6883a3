import numpy as np
import torch
from torch import nn

from benchmarks.workers.shared import disagreement, standardised, without_class


def _network(X, n_classes):
    if X.ndim == 2:
        layers = nn.Linear(X.shape[1], 256), nn.ReLU(), nn.Linear(256, 128)
    else:
        first, second = nn.Conv2d(1, 16, 5, 2), nn.Conv2d(16, 32, 3, 2)
        layers = first, nn.ReLU(), second, nn.ReLU(), nn.Flatten(), nn.Linear(800, 128)
    return nn.Sequential(*layers, nn.ReLU(), nn.Linear(128, n_classes))


def left_out(data, label):
    """Five networks with their own seeds, each trained for 2,000 steps of AdamW in one cycle."""
    X, y, X_test, is_new = without_class(data, label)
    parts = standardised(X, X_test) if X.ndim == 2 else (X[:, None] / 255, X_test[:, None] / 255)
    X, X_test = (torch.tensor(part, dtype=torch.float32) for part in parts)
    labels, answers, steps = torch.tensor(y), [], 2000
    for seed in range(5):
        torch.manual_seed(seed)
        network = _network(X, int(y.max()) + 1)
        optimiser = torch.optim.AdamW(network.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, steps)
        for rows in torch.randint(len(X), (steps, 128)):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(X[rows]), labels[rows]).backward()
            optimiser.step()
            schedule.step()
        with torch.no_grad():
            answers.append(network(X_test).double().softmax(-1).numpy())
    return {"epistemic": disagreement(np.stack(answers)), "is_new": is_new}
