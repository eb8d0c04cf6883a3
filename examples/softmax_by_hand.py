"""One-hot labels, an output layer, the softmax and the cross-entropy, a step at a time.

The three guesses and their losses are from the post "Deep dive into neural networks - multiclass
classification" (CC BY 4.0).
"""

import numpy as np

from polytome import nn

# A label becomes a row with a 1 in its class's place: orange, lemon, lime.
targets = nn.one_hot(np.array([0, 1, 2]), 3)
print("One-hot labels:", targets.tolist())

# Two hidden units feed three outputs, so the layer has 3 x 2 weights and 3 biases.
weights = np.array([[1.0, -0.5], [0.2, 0.4], [-1.0, 0.8]])
layer = nn.Dense(weights.T, np.zeros(3))
logits = layer(np.array([[1.5, 0.5]]))

# The softmax makes any three numbers positive, with a sum of 1.
probabilities = nn.softmax(logits)
print("Logits:", logits.round(2), "probabilities:", np.round(probabilities, 3))

# The loss is minus the logarithm of the probability that the true class was given.
for guess in ([0.7, 0.2, 0.1], [0.33, 0.33, 0.33], [0.1, 0.2, 0.7]):
    print(f"{guess} costs {nn.cross_entropy(guess, targets[0]):.4f}")

# With two classes, it is the log loss of a sigmoid on the difference of the logits.
sigmoid = 1 / (1 + np.exp(-(2.0 - 0.5)))
print(f"Two classes: {nn.softmax_cross_entropy([2.0, 0.5], [1, 0]):.4f} = {-np.log(sigmoid):.4f}")
