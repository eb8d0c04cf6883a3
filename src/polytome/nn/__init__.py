"""Networks, pretrained backbones and the one training loop."""

from polytome.nn.layers import Dense, Network, Noise
from polytome.nn.losses import cross_entropy, one_hot, softmax, softmax_cross_entropy
from polytome.nn.training import Milestone, Schedule, predict_logits, train

__all__ = [
    "Dense",
    "Milestone",
    "Network",
    "Noise",
    "Schedule",
    "cross_entropy",
    "one_hot",
    "predict_logits",
    "softmax",
    "softmax_cross_entropy",
    "train",
]
