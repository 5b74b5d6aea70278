"""Trains four small networks on Fashion-MNIST's training set, to be raters of its test set."""

import gzip
from itertools import pairwise

import numpy as np

CLASSES, BATCH, COMPONENTS = 10, 100, 64
# Convolutions as (width, stride, channels), the sizes of dense layers, and passes over the images.
NETWORKS = {
    "wide": ((), (400,), 8),
    "deep": ((), (160, 80, 40), 8),
    "one-convolution": (((6, 2, 16),), (64,), 4),
    "two-convolutions": (((4, 2, 16), (3, 2, 32)), (96,), 4),
}


def read(folder, part):
    """Images with values from 0 to 1, and their classes."""
    images = gzip.decompress((folder / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28, 1)
    return pixels / np.float32(255), np.frombuffer(labels, np.uint8, offset=8).astype(np.int32)


def first_layers(convolutions, dense, rng):
    side, channels, shapes = 28, 1, []
    for width, stride, outputs in convolutions:
        shapes.append((width, width, channels, outputs))
        side, channels = (side - width) // stride + 1, outputs
    shapes += pairwise([side**2 * channels, *dense, CLASSES])
    return [
        (rng.normal(0, np.sqrt(2 / np.prod(shape[:-1])), shape), np.zeros(shape[-1]))
        for shape in shapes
    ]


def guesses(name, images, labels, unseen, rng):
    """The classes that the network `name` gives the `unseen` images once it is trained."""
    import jax
    import optax

    convolutions, dense, passes = NETWORKS[name]
    optimiser = optax.adam(optax.cosine_onecycle_schedule(passes * len(images) // BATCH, 4e-3))

    @jax.jit
    def logits(layers, values):
        axes = ("NHWC", "HWIO", "NHWC")
        for (kernel, bias), (_, stride, _) in zip(layers, convolutions, strict=False):
            values = jax.lax.conv_general_dilated(
                values, kernel, (stride, stride), "VALID", dimension_numbers=axes
            )
            values = jax.nn.relu(values + bias)
        values = values.reshape(len(values), -1)
        for matrix, bias in layers[len(convolutions) : -1]:
            values = jax.nn.relu(values @ matrix + bias)
        return values @ layers[-1][0] + layers[-1][1]

    def loss(layers, images, labels):
        found = logits(layers, images)
        return optax.softmax_cross_entropy_with_integer_labels(found, labels).mean()

    @jax.jit
    def step(layers, state, images, labels):
        change, state = optimiser.update(jax.grad(loss)(layers, images, labels), state)
        return optax.apply_updates(layers, change), state

    layers = jax.tree.map(jax.numpy.asarray, first_layers(convolutions, dense, rng))
    state = optimiser.init(layers)
    for _ in range(passes):
        for rows in rng.permutation(len(images)).reshape(-1, BATCH):
            layers, state = step(layers, state, images[rows], labels[rows])
    return np.asarray(logits(layers, unseen)).argmax(axis=1)


def rated_test_set(folder):
    """Item x rater answers, the truth, and the pixels' first principal components."""
    from sklearn.decomposition import PCA

    (images, labels), (unseen, truth) = read(folder, "train"), read(folder, "t10k")
    answers = [
        guesses(name, images, labels, unseen, np.random.default_rng(seed))
        for seed, name in enumerate(NETWORKS)
    ]
    features = PCA(COMPONENTS, random_state=0).fit_transform(unseen.reshape(len(unseen), -1))
    return {"answers": np.column_stack(answers), "truth": truth, "features": features}
