"""Logistic regression, as the baseline for a classifier of vectors."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from spikelemma.circuits.errors import needs_extra

#: The weights of |w|^2 / 2 beside the mean loss.
_PENALTIES = 10.0 ** np.arange(1, -5, -1)


def logistic_accuracy(
    vectors: NDArray[np.float64], labels: NDArray[np.int64], parts: Sequence[NDArray[np.int64]]
) -> float:
    """Fit on the first rows of `parts`, choose the L2 penalty on the second, score the third."""
    with needs_extra("text", "The baseline of `sentiment`"):
        from sklearn.linear_model import LogisticRegression

    centred = vectors - vectors[parts[0]].mean(axis=0)
    scaled = centred / (centred[parts[0]].std() or 1)
    training, validation, test = ((scaled[rows], labels[rows]) for rows in parts)
    models = (
        LogisticRegression(C=1 / (penalty * len(parts[0])), tol=1e-6, max_iter=10_000)
        for penalty in _PENALTIES
    )
    best = max((model.fit(*training) for model in models), key=lambda fit: fit.score(*validation))
    return float(best.score(*test))
