import keras
from keras import layers

from benchmarks.workers.shared import load_mnist, timed


def mnist(path, epochs):
    """The layer sizes of Keras's MNIST example."""
    X, y, X_test, y_test = load_mnist(path)
    keras.utils.set_random_seed(0)
    stages = [(layers.Conv2D(n, 3, activation="relu"), layers.MaxPooling2D()) for n in (32, 64)]
    head = (layers.Flatten(), layers.Dropout(0.5), layers.Dense(10, activation="softmax"))
    model = keras.Sequential([keras.Input((28, 28, 1)), *stages[0], *stages[1], *head])
    model.compile("adam", "sparse_categorical_crossentropy")
    X, X_test = (images[..., None].astype("float32") / 255 for images in (X, X_test))
    seconds = timed(model.fit, X, y, batch_size=128, epochs=epochs, verbose=0)
    return {"seconds": seconds, "probabilities": model.predict(X_test, verbose=0), "labels": y_test}
