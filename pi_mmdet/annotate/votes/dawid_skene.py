"""Dawid and Skene's (1979) estimate of true labels, which learns a confusion matrix for each voter."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax

_FLOOR = 1e-10


def dawid_skene(
    items: NDArray[np.int64],
    voters: NDArray[np.int64],
    labels: NDArray[np.int64],
    shape: tuple[int, int],
    *,
    iterations: int = 500,
    tolerance: float = 1e-8,
) -> NDArray[np.float64]:
    """The probability of each label for each item, by EM from the shares of the votes.

    Args:
        items, voters, labels: shape (votes,), indices from 0.
        shape: the number of items and of labels.

    Returns:
        An array of `shape`. The row of an item with no votes is 0, and so is the column of a label with none.
    """
    voted, rows = np.unique(items, return_inverse=True)
    # EM would fit a label that nobody gave to whichever items the others explain worst.
    used, labels = np.unique(labels, return_inverse=True)
    responses, columns = np.unique(voters * len(used) + labels, return_inverse=True)
    gave = sparse.csr_array((np.ones(len(rows)), (rows, columns)))
    _, responder = np.unique(responses // len(used), return_inverse=True)
    belongs = sparse.csr_array((np.ones(len(responses)), (responder, np.arange(len(responses)))))

    posterior = gave @ np.eye(len(used))[responses % len(used)]
    posterior /= posterior.sum(axis=1, keepdims=True)
    for _ in range(iterations):
        # A row for each response (a voter and the label they gave), a column for each true label.
        confusion = np.maximum(gave.T @ posterior, _FLOOR)
        confusion /= (belongs @ confusion)[responder]
        prior = np.maximum(posterior.mean(axis=0), _FLOOR)
        previous, posterior = posterior, softmax(gave @ np.log(confusion) + np.log(prior), axis=1)
        if np.abs(posterior - previous).max() < tolerance:
            break
    result = np.zeros(shape)
    result[np.ix_(voted, used)] = posterior
    return result
