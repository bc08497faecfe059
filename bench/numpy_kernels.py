"""The HMM kernels as fast as we can make them in NumPy: the rival that the speed targets name.

Everything is float32. Emissions are one matrix product with [1, x, x^2], with frames along the last axis so that
mixtures are summed by whole rows. Tokens of similar length advance together, a frame at a time. Exponents are
floored, because denormal numbers are slow. Like kwfast's own packing, a model's table is built once, untimed.
"""

from itertools import pairwise

import numpy as np

NEVER = np.float32(-1e30)
CACHE_VALUES = 1 << 18  # scores held at once, where frames are independent


def exp_in_place(exponents):
    return np.exp(np.maximum(exponents, -30, out=exponents), out=exponents)


def log_add_into(target, other):
    gap = np.minimum(target, other)
    np.maximum(target, other, out=target)
    gap -= target
    gap = exp_in_place(gap)
    gap += 1
    target += np.log(gap, out=gap)


def mix(scores):
    """Log-sums scores (..., M, T) over M, leaving each one's share in its place. Also returns the shares' total."""
    if scores.shape[-2] == 1:
        return scores[..., 0, :], None
    best = scores.max(-2)
    scores -= best[..., None, :]
    total = exp_in_place(scores).sum(-2)
    best += np.log(total)
    return best, total


def powers(frames):
    dim = frames.shape[1]
    table = np.empty((len(frames), 1 + 2 * dim), np.float32)
    table[:, 0] = 1
    table[:, 1 : 1 + dim] = frames
    np.square(frames, out=table[:, 1 + dim :], casting="same_kind")
    return table


class NumpyPool:
    def __init__(self, pool):
        self.states, self.gaussians, self.dim = pool.means.shape
        self.means, self.precisions = pool.means, 1 / pool.variances
        self.constants = np.log(pool.weights) - 0.5 * np.log(2 * np.pi * pool.variances).sum(2)
        self.table = self.table_for(pool.means)
        self.stay, self.leave = np.log(pool.self_loops), np.log1p(-pool.self_loops)

    def table_for(self, means):
        """(..., P, M, 1 + 2D), to multiply powers() by."""
        slopes = means * self.precisions
        constants = self.constants - 0.5 * np.einsum("...d,...d", slopes, means)
        return np.concatenate([constants[..., None], slopes, np.broadcast_to(-0.5 * self.precisions, means.shape)], -1)

    def batches(self, frames, tokens):
        """Tokens of similar length, and powers() of their frames (longest, tokens), padded with the last frame."""
        size = 128 if self.states * self.gaussians > 16 else 512
        order = np.argsort(tokens.lengths, kind="stable")
        for batch in np.array_split(order, max(1, len(order) // size)):
            lengths = tokens.lengths[batch]
            indices = tokens.starts[batch] + np.minimum(np.arange(lengths[-1])[:, None], lengths - 1)
            rows = frames.take(indices.ravel(), 0) if frames.flags.c_contiguous else frames[indices.ravel()]
            yield batch, lengths, powers(rows)

    def densities(self, table, x, longest):
        """Log-densities (longest, P, tokens), and what mix() left."""
        shares = (table.reshape(-1, x.shape[1]) @ x.T).reshape(self.states, self.gaussians, -1)
        densities, total = mix(shares)
        return densities.reshape(self.states, longest, -1).transpose(1, 0, 2).copy(), shares, total

    def forward(self, frames, tokens):
        likelihoods = np.empty(len(tokens))
        for batch, lengths, x in self.batches(frames, tokens):
            alpha = sweep(self.densities(self.table, x, lengths[-1])[0], self.stay[:, None], self.leave[:, None])
            likelihoods[batch] = alpha[lengths - 1, -1, np.arange(len(batch))] + self.leave[-1]
        return likelihoods

    def viterbi(self, frames, tokens):
        """Log-likelihoods, and each batch's paths, left padded and in the batch's order."""
        likelihoods, paths = np.empty(len(tokens)), []
        for batch, lengths, x in self.batches(frames, tokens):
            densities = self.densities(self.table, x, lengths[-1])[0]
            last = np.full(len(batch), self.states - 1)
            scores, path = best_paths(densities, self.stay[:, None], self.leave[:, None], lengths, last)
            likelihoods[batch] = scores + self.leave[-1]
            paths.append(path)
        return likelihoods, paths

    def baum_welch(self, frames, tokens):
        """(P, M, 1 + D): occupancy, then first-order sums."""
        sums = np.zeros((self.states * self.gaussians, 1 + self.dim))
        stay, leave = self.stay[:, None], self.leave[:, None]
        for batch, lengths, x in self.batches(frames, tokens):
            densities, shares, total = self.densities(self.table, x, lengths[-1])
            alpha = sweep(densities.copy(), stay, leave)
            beta = np.full_like(alpha, NEVER)
            beta[lengths - 1, -1, np.arange(len(batch))] = 0
            for t in range(len(alpha) - 2, -1, -1):
                ahead = beta[t + 1] + densities[t + 1]
                np.maximum(beta[t], ahead + stay, out=beta[t])
                log_add_into(beta[t, :-1], ahead[1:] + leave[:-1])
            beta += alpha
            beta -= alpha[lengths - 1, -1, np.arange(len(batch))]
            in_state = exp_in_place(beta).transpose(1, 0, 2).reshape(self.states, 1, -1)
            posteriors = in_state if total is None else np.multiply(shares, in_state / total[:, None], out=shares)
            sums += posteriors.reshape(len(sums), -1) @ x[:, : 1 + self.dim]
        return sums.reshape(self.states, self.gaussians, -1)

    def mixture_sums(self, frames, state=0):
        """(M, 1 + D) for frames that all belong to one state."""
        sums, step = np.zeros((self.gaussians, 1 + self.dim)), min(2048, max(512, CACHE_VALUES // self.gaussians))
        for first in range(0, len(frames), step):
            x = powers(frames[first : first + step])
            shares = self.table[state] @ x.T
            shares -= shares.max(0)
            sums += exp_in_place(shares) @ (x[:, : 1 + self.dim] / shares.sum(0)[:, None])
        return sums

    def products_by_state(self, table, frames, states):
        """Sorts frames by state, so that only the matrix products with each state's `table` go state by state."""
        order = np.argsort(states.astype(np.int16), kind="stable")
        x, ends = powers(frames.take(order, 0)), np.bincount(states, minlength=self.states).cumsum().tolist()
        spans = [(state, slice(a, b)) for state, (a, b) in enumerate(pairwise([0, *ends])) if b > a]
        products = np.empty((table.shape[1], len(x)), np.float32)
        for state, span in spans:
            np.matmul(table[state], x[span].T, out=products[:, span])
        return products, x, order, spans

    def frame_terms(self, frames, states, slopes, offsets):
        linear = np.concatenate([offsets[..., None], slopes, np.zeros_like(slopes)], -1)
        products, _, order, _ = self.products_by_state(np.hstack([self.table, linear]), frames, states)
        (shares, values), terms = np.split(products, 2), np.empty(len(frames))
        total = mix(shares)[1]
        terms[order] = np.einsum("mt,mt->t", shares, values) / total
        return terms

    def aligned_sums(self, frames, states):
        """(P, M, 1 + D)."""
        shares, x, _, spans = self.products_by_state(self.table, frames, states)
        shares /= mix(shares)[1]
        sums, x = np.zeros((self.states, self.gaussians, 1 + self.dim), np.float32), x[:, : 1 + self.dim]
        for state, span in spans:
            np.matmul(shares[:, span], x[span], out=sums[state])
        return sums

    def word_viterbi(self, frames, tokens):
        """Log-likelihoods of tokens with chains of their own: a product for each token, and a shared recursion."""
        x, likelihoods, paths = powers(frames), np.empty(len(tokens)), []
        for batch in np.array_split(np.argsort(tokens.lengths, kind="stable"), max(1, len(tokens) // 48)):
            lengths, sizes = tokens.lengths[batch], tokens.chain_lengths[batch]
            rows = np.minimum(np.arange(sizes.max())[:, None], sizes - 1)
            chains = tokens.chains[tokens.chain_offsets[batch] + rows]
            scores = np.zeros((len(batch), self.gaussians, len(chains), lengths[-1]), np.float32)
            for i, (start, length, size) in enumerate(zip(tokens.starts[batch], lengths, sizes, strict=True)):
                table = self.table.take(chains[:size, i], 0).reshape(size * self.gaussians, -1)
                product = (table @ x[start : start + length].T).reshape(size, self.gaussians, length)
                scores[i, :, :size, :length] = product.transpose(1, 0, 2)
            densities = mix(scores.reshape(len(batch), self.gaussians, -1))[0].reshape(len(batch), len(chains), -1)
            best, path = best_paths(densities.T.copy(), self.stay[chains], self.leave[chains], lengths, sizes - 1)
            likelihoods[batch] = best + self.leave[chains[-1]]
            paths.append(path)
        return likelihoods, paths

    def likelihood_ratios(self, frames, tokens, adapted_means):
        totals, tables = np.zeros(1 + len(adapted_means)), [self.table, *self.table_for(adapted_means)]
        for batch, lengths, x in self.batches(frames, tokens):
            step = max(1, 512 // len(batch))  # models that advance together
            for first in range(0, len(tables), step):
                densities = np.dstack([self.densities(table, x, lengths[-1])[0] for table in tables[first:][:step]])
                alpha = sweep(densities, self.stay[:, None], self.leave[:, None])
                last = alpha[:, -1].reshape(len(alpha), -1, len(batch))[lengths - 1, :, np.arange(len(batch))]
                totals[first : first + step] += last.sum(0, dtype=float)
        return (totals[1:] - totals[0]) / tokens.lengths.sum()

    def top_n_ratios(self, frames, adapted_means, top):
        x, step = powers(frames), CACHE_VALUES // self.gaussians
        chosen, scores = np.empty((top, len(x)), np.int16), np.empty((top, len(x)), np.float32)
        for first in range(0, len(x), step):
            block = x[first : first + step] @ self.table[0].T
            each = np.arange(len(block))
            for rank in range(top):  # for a few, repeated argmax beats argpartition
                best = chosen[rank, first : first + step] = block.argmax(1)
                scores[rank, first : first + step] = block[each, best]
                block[each, best] = NEVER
        scores -= scores[0].copy()
        order = np.argsort(chosen.ravel(), kind="stable")
        ends = np.bincount(chosen.ravel(), minlength=self.gaussians).cumsum()
        rescored = np.empty((top * len(x), len(adapted_means)), np.float32)
        for m, choices in enumerate(np.split(order, ends[:-1])):
            steps = adapted_means[:, m] - self.means[0, m]
            slopes = steps * self.precisions[0, m]
            gains = (frames.take(choices % len(x), 0) - self.means[0, m]) @ slopes.T
            gains -= 0.5 * np.einsum("kd,kd->k", slopes, steps)
            rescored[choices] = gains
        rescored += scores.reshape(-1, 1)
        adapted = mix(rescored.reshape(top, -1))[0].reshape(len(x), -1)
        return adapted.mean(0, dtype=float) - mix(scores)[0].mean(dtype=float)


def sweep(densities, stay, leave):
    """Turns log-densities (T, S, tokens) into forward scores, in place."""
    densities[0, 1:] = NEVER
    for before, now in pairwise(densities):
        arriving = before + stay
        log_add_into(arriving[1:], before[:-1] + leave[:-1])
        now += arriving
    return densities


def best_paths(densities, stay, leave, lengths, last_states):
    entered, each = np.zeros(densities.shape, bool), np.arange(len(lengths))
    densities[0, 1:] = NEVER
    for before, now, did_enter in zip(densities, densities[1:], entered[1:, 1:], strict=False):
        arriving, entering = before + stay, before[:-1] + leave[:-1]
        np.greater(entering, arriving[1:], out=did_enter)
        np.maximum(arriving[1:], entering, out=arriving[1:])
        now += arriving
    entered &= (np.arange(len(entered))[:, None] < lengths)[:, None]
    path, state = np.empty((len(entered), len(lengths)), np.int8), last_states
    for t in range(len(entered) - 1, -1, -1):
        path[t] = state
        state = state - entered[t, state, each]
    return densities[lengths - 1, last_states, each], path


def map_means(means, occupancy, first_order, tau):
    adapted = first_order + np.float32(tau) * means
    adapted *= (1 / (occupancy + np.float32(tau)))[..., None]
    return adapted
