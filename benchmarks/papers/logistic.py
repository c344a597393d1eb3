"""Mini-batch multi-class logistic regression against SGD and SVRG, on a budget of 20n row gradients."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn import datasets
from tqdm import tqdm

import robustlm
from benchmarks.common import show, verdict

PENALTY = 0.001
STEPS = (0.0001, 0.001, 0.01, 0.05, 0.1, 0.15, 0.2)
MULTIPLES = (0.1, 0.2, 0.5, 1, 5, 25, 125, 625)


def scores(X, w):
    return np.pad(X @ w.reshape(X.shape[1], -1), ((0, 0), (1, 0)))


def row_gradients(X, labels, w, rows):
    residual = (softmax(scores(X[rows], w), axis=1) - labels[rows])[:, 1:]
    return (X[rows, :, None] * residual[:, None]).reshape(len(rows), -1) + 2 * PENALTY * w


def sgd(gradients, w, n, budget, rng, step):
    for row in rng.integers(n, size=(budget, 1)):
        w = w - step * gradients(w, row)[0]
    return w


def svrg(gradients, w, n, budget, rng, step):
    for _ in range(budget // (n + n // 2)):  # the anchor's row gradients are kept, so an inner step costs one
        at_anchor = gradients(w, np.arange(n))
        mean = at_anchor.mean(axis=0)
        for row in rng.integers(n, size=(n // 2, 1)):
            w = w - step * ((gradients(w, row) - at_anchor[row])[0] + mean)
    return w


def rgd(gradients, w, n, budget, rng, step, batch_size, multiple):
    options = {
        "batch_size": batch_size,
        "variance_multiple": multiple,
        "coordinates": 100,
        "seed": int(rng.integers(2**31)),
    }
    return robustlm.descend(gradients, w, rows=n, step=step, budget=budget, delta=0.005, **options).params


def test_error(X, y, passes, seed, method, settings):
    rng, labels = np.random.default_rng(seed), np.eye(y.max() + 1)[y]
    train, test = np.split(rng.permutation(len(y)), [min(2 * len(y) // 3, 2000)])
    start = rng.uniform(-0.05, 0.05, X.shape[1] * y.max())
    w = method(partial(row_gradients, X[train], labels[train]), start, len(train), passes * len(train), rng, *settings)
    return 100 * np.mean(scores(X[test], w).argmax(axis=1) != y[test])


def run(args):
    sets = {
        "digits": datasets.load_digits(return_X_y=True),
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
    }
    if args.data:
        sets = {
            path: ((frame := pd.read_csv(path, header=None)).iloc[:, :-1].to_numpy(float), frame.iloc[:, -1])
            for path in args.data
        }
    grids = {sgd: [STEPS], svrg: [STEPS], rgd: [STEPS, (10, 20), MULTIPLES]}
    rows = {}
    for name, (X, y) in sets.items():
        error = partial(
            test_error,
            (X - X.min(axis=0)) / np.maximum(np.ptp(X, axis=0), 1e-300),
            pd.factorize(np.asarray(y))[0],
            2 if args.quick else 20,
        )
        rows[name] = {}
        for method, grid in grids.items():
            # Settings are chosen on one split and scored on ten others.
            candidates = list(itertools.product(*grid))[-1 if args.quick else 0 :]
            best = min(tqdm(candidates, f"{name}, {method.__name__}", disable=None), key=partial(error, 0, method))
            rows[name][method.__name__] = np.mean(
                [error(seed, method, best) for seed in range(1, 2 if args.quick else 11)]
            )
    frame = pd.DataFrame(rows).T.rename_axis("data")
    show("4. Test error (%)", frame)
    verdict(
        "rgd is within half a point of the better of SGD and SVRG",
        (frame.rgd <= frame[["sgd", "svrg"]].min(axis=1) + 0.5).all(),
    )
