"""Handwritten digits in four ways. MNIST is by Y. LeCun, C. Cortes and C. J. C. Burges.

python mnist.py mnist.npz [NUMBER_OF_TRAINING_IMAGES]
"""

import sys

import numpy as np

from polytome import ImageClassifier

data, count = np.load(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else None
X, y = data["x_train"][:count], data["y_train"][:count]
models = {
    "dense network": ImageClassifier("pixels", "mlp"),
    "convolutional network": ImageClassifier(classifier="cnn"),
    "autoencoder features": ImageClassifier("autoencoder", "mlp"),
    "Gaussian process": ImageClassifier("pixels", "gp"),
}
for name, model in models.items():
    model.set_params(folds=1 if count else None, random_state=0).fit(X, y)
    print(f"{name}: accuracy {model.score(data['x_test'], data['y_test']):.4f}")
