"""The fallback for SVMs on which liblinear does not converge: an interior-point method for the dual problem.

Such classes overlap in few dimensions at a high cost. A step takes cubic time, but few steps are needed on any data.
"""

import numpy as np

from kwfast.backend.arrays import Doubles

_MAX_STEPS = 200
_GAP = 1e-14  # between the primal and the dual objective, relative to the weights' sum


def interior_point(gram: Doubles, labels: Doubles, costs: Doubles) -> Doubles:
    """The signed dual weights for this Gram matrix, labels of +1 and -1, and each vector's cost."""
    size = len(labels)
    # Rounding makes a singular Gram matrix slightly indefinite.
    means = gram.mean(axis=0)
    values, vectors = np.linalg.eigh(gram - means - means[:, None] + means.mean())
    kept = values > 1e-14 * values[-1]
    factor = labels[:, None] * vectors[:, kept] * np.sqrt(values[kept])
    system = np.zeros((size + 1, size + 1))
    system[:size, :size] = factor @ factor.T
    system[size, :size] = system[:size, size] = labels
    diagonal = system.diagonal()[:size] * (1 + 1e-14)

    # Each weight's distance from its bounds, and their Lagrange multipliers: row 0 for zero, row 1 for the cost.
    distances, prices, bias = np.array([costs, costs]) / 2, np.ones((2, size)), 0.0
    prices *= max(1.0, np.abs(factor @ (distances[0] @ factor)).max())
    for _ in range(_MAX_STEPS):
        gap = (distances * prices).sum()
        if gap < _GAP * distances[0].sum():
            break
        pushes = 0.2 * gap / (2 * size) / distances
        gradient = factor @ (distances[0] @ factor) + bias * labels - 1
        system[range(size), range(size)] = diagonal + (prices / distances).sum(axis=0)
        step = np.linalg.solve(system, np.append(pushes[0] - pushes[1] - gradient, -labels @ distances[0]))
        moves = np.array([step[:size], -step[:size]])
        repricing = pushes - prices - prices * moves / distances
        length = 1 / max(1.0, (-moves / distances).max() / 0.99, (-repricing / prices).max() / 0.99)
        distances += length * moves
        prices += length * repricing
        bias += length * step[size]
    at_zero, at_cost = distances < 1e-4 * prices * distances[0].max() / np.maximum(1, diagonal * distances[0].max())
    return labels * np.where(at_zero, 0, np.where(at_cost, costs, distances[0]))
