"""Use the HMM kernels alone, where you would use hmmlearn's GMMHMM with a left-to-right topology."""

import numpy as np

import kwfast

rng = np.random.default_rng(0)
sounds = rng.normal(size=(4, 13))


def simulated_words(count, shift=0.0):
    """As hmmlearn takes them: all frames in one array, and each sequence's length."""
    durations = rng.integers(5, 15, size=(count, len(sounds)))
    states = np.repeat(np.tile(np.arange(len(sounds)), count), durations.ravel())
    return sounds[states] + shift + rng.normal(size=(len(states), 13)), durations.sum(axis=1), states


frames, lengths, states = simulated_words(300)
hmm = kwfast.HMM.fit(frames, lengths, states=4, gaussians=2)  # GMMHMM(...).fit(frames, lengths)
_, path = hmm.viterbi(frames, lengths)  # .decode(frames, lengths)
print(f"Viterbi finds {np.mean(path == states):.0%} of the states")

# hmmlearn has no counterpart of this: adapt the means to one voice, and score a likelihood ratio.
voice = hmm.adapt(hmm.statistics(*simulated_words(10, shift=0.3)[:2]), tau=16.0)
for name, shift in (("the same voice", 0.3), ("another voice", -0.3)):
    frames, lengths, _ = simulated_words(5, shift)
    ratio = voice.log_likelihood(frames, lengths) - hmm.log_likelihood(frames, lengths)  # .score, for each sequence
    print(f"{name}: {ratio.sum() / lengths.sum():+.2f} a frame")
