import numpy as np

from kwfast.augmentation.channels import Channel
from kwfast.frontend.spectrum import FRAME_RATE
from tests.jobs import remade

NOISE = Channel(("noise",), (3,))


def test_a_copy_keeps_the_sides_times_and_segments(default_model, simulated_sides):
    whole = default_model.front_ends.utterance(remade(simulated_sides["dev00-0"], segments=[(2, 99)]))
    (copy,) = default_model.front_ends.copies(whole, [(NOISE, 2.0)])
    samples, rate = copy.samples()
    assert not copy.speech[: 2 * FRAME_RATE].any() and 1 < copy.speech.sum() / FRAME_RATE < 3
    assert abs(len(samples) / rate - len(copy.speech) / FRAME_RATE) < 0.03
    assert 0 < len(copy.words) < len(whole.words) and copy.words.end.max() <= len(samples) / rate
    np.testing.assert_array_equal(copy.words.start, whole.words.start[: len(copy.words)])
    spoken = slice(2 * rate, len(samples))
    assert 0.7 < np.corrcoef(samples[spoken], whole.samples()[0][spoken])[0, 1] < 0.9999


def test_a_copy_is_the_same_whether_its_side_was_just_decoded_or_came_from_the_cache(default_model, simulated_sides):
    fresh = default_model.front_ends.utterance(simulated_sides["dev00-0"])
    cached = type(fresh)(fresh.side, "", fresh.source, fresh.speech, fresh.words)
    (alone,) = default_model.front_ends.copies(cached, [(NOISE, 1.5)])
    among_others, _ = default_model.front_ends.copies(fresh, [(NOISE, 1.5), (NOISE, 4.0)])
    np.testing.assert_array_equal(alone.samples()[0], among_others.samples()[0])
