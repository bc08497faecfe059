"""The HMM kernels stated plainly, in float64, and random problems to try them on."""

from types import SimpleNamespace

import numpy as np

from kwfast.acoustic.pool import StatePool, Tokens


def random_pool(rng, states, gaussians, dim):
    return StatePool(
        rng.dirichlet(np.full(gaussians, 3.0), states),
        rng.normal(size=(states, gaussians, dim)) * min(1, 3 / np.sqrt(dim)),
        rng.uniform(0.6, 1.6, (states, gaussians, dim)),
        rng.uniform(0.2, 0.9, states),
    )


def random_tokens(rng, frames, states, count, *, longest=90, longest_chain=9):
    """Overlapping and unordered, with repeated states; some have no path."""
    lengths = rng.integers(0, min(longest, frames) + 1, count)
    offsets = np.append(0, rng.integers(0, longest_chain + 1, count).cumsum())
    return Tokens(rng.integers(0, frames - lengths + 1), lengths, offsets, rng.integers(0, states, offsets[-1]))


def each_token(frames, tokens):
    for i, (start, length) in enumerate(zip(tokens.starts, tokens.lengths, strict=True)):
        chain = tokens.chains[tokens.chain_offsets[i] : tokens.chain_offsets[i + 1]]
        yield np.asarray(frames[start : start + length], float), chain


def gaussian_scores(pool, frames):
    """(T, P, M) logs of weight times density."""
    weights, means, variances = (array.astype(float) for array in (pool.weights, pool.means, pool.variances))
    distances = (np.asarray(frames, float)[:, None, None] - means) ** 2 / variances
    with np.errstate(divide="ignore"):
        return np.log(weights) - 0.5 * (np.log(2 * np.pi * variances) + distances).sum(-1)


def emissions(pool, frames):
    return np.logaddexp.reduce(gaussian_scores(pool, frames), axis=-1)


def transitions(pool, chain):
    loops = pool.self_loops[chain].astype(float)
    with np.errstate(divide="ignore"):
        return np.log(loops), np.log1p(-loops)


def forward(pool, frames, chain, combine=np.logaddexp):
    """The token's log-likelihood and its (T, S) forward scores. Combined by np.maximum, they are Viterbi's."""
    if not 0 < len(chain) <= len(frames):
        return -np.inf, None
    densities, (stay, leave) = emissions(pool, frames)[:, chain], transitions(pool, chain)
    alpha = np.full(densities.shape, -np.inf)
    alpha[0, 0] = densities[0, 0]
    for t in range(1, len(frames)):
        alpha[t] = combine(alpha[t - 1] + stay, np.append(-np.inf, (alpha[t - 1] + leave)[:-1])) + densities[t]
    return alpha[-1, -1] + leave[-1], alpha


def log_likelihoods(pool, frames, tokens, combine=np.logaddexp):
    return np.array([forward(pool, x, chain, combine)[0] for x, chain in each_token(frames, tokens)])


def best_path(pool, frames, chain):
    likelihood, alpha = forward(pool, frames, chain, np.maximum)
    if likelihood == -np.inf:
        return np.full(len(frames), -1)
    (stay, leave), path = transitions(pool, chain), [len(chain) - 1]
    for before in alpha[-2::-1]:
        s = path[-1]
        path.append(s - 1 if s and before[s - 1] + leave[s - 1] > before[s] + stay[s] else s)
    return chain[path[::-1]]


def best_paths(pool, frames, tokens):
    return np.concatenate([best_path(pool, x, chain) for x, chain in each_token(frames, tokens)])


def state_posteriors(pool, frames, chain):
    """(T, P), all zero if the token has no path."""
    posteriors = np.zeros((len(frames), len(pool.means)))
    likelihood, alpha = forward(pool, frames, chain)
    if likelihood == -np.inf:
        return posteriors
    densities, (stay, leave) = emissions(pool, frames)[:, chain], transitions(pool, chain)
    beta = np.full(alpha.shape, -np.inf)
    beta[-1, -1] = leave[-1]
    for t in range(len(frames) - 2, -1, -1):
        ahead = beta[t + 1] + densities[t + 1]
        beta[t] = np.logaddexp(ahead + stay, np.append(ahead[1:], -np.inf) + leave)
    np.add.at(posteriors.T, chain, np.exp(alpha + beta - likelihood).T)
    return posteriors


def statistics(pool, frames, tokens, states=None):
    """Sums by Baum-Welch, or along the given states, with the frames and (T, P, M) posteriors behind them."""
    if states is None:
        in_state = np.concatenate([state_posteriors(pool, x, chain) for x, chain in each_token(frames, tokens)])
    else:
        in_state = states[:, None] == np.arange(len(pool.means))
    x = np.concatenate([x for x, _ in each_token(frames, tokens)])
    posteriors = in_state[..., None] * np.exp(gaussian_scores(pool, x) - emissions(pool, x)[..., None])
    return SimpleNamespace(
        frames=x,
        posteriors=posteriors,
        occupancy=posteriors.sum(0),
        first_order=np.einsum("tpm,td->pmd", posteriors, x),
        second_order=np.einsum("tpm,td->pmd", posteriors, x**2),
    )


def hmmlearn_twin(pool, frames, lengths):
    """The pool as one hmmlearn model, and the frames to give it, with one more at the end of each sequence.

    hmmlearn lets a path end anywhere. So the twin has an extra last state, which alone can emit the extra frames,
    and does so with a density of 1.
    """
    from hmmlearn.hmm import GMMHMM

    states, gaussians, dim = pool.means.shape
    far, loops = 1e3, np.append(pool.self_loops, 1.0)
    twin = GMMHMM(states + 1, gaussians, init_params="", params="mw")
    twin.startprob_, twin.transmat_ = np.eye(states + 1)[0], np.diag(loops) + np.diag(1 - loops[:-1], 1)
    weights = np.vstack([pool.weights, np.ones(gaussians)])
    twin.weights_ = weights / weights.sum(1, keepdims=True)
    twin.means_ = np.vstack([pool.means, np.full((1, gaussians, dim), far)])
    twin.covars_ = np.vstack([pool.variances, np.full((1, gaussians, dim), 1 / (2 * np.pi))])
    twin.n_features = dim
    twin._check()
    return twin, np.insert(np.asarray(frames, float), np.cumsum(lengths), far, axis=0)
