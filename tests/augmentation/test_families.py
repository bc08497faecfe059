import numpy as np
import pytest
from scipy.signal import correlate, welch

from kwfast.augmentation.channels import channels
from kwfast.augmentation.families import FAMILIES, damage
from kwfast.errors import InputError
from tests.frontend.signals import noise, talk

RATE = 8000
EFFECTS = {effect.__name__: effect for effects in FAMILIES.values() for effect in effects}


def speech(seconds, seed=0, rate=RATE):
    samples = talk(seconds, seed, rate)[0]
    return (samples + 0.02 * samples.std() * noise(len(samples), seed)).astype(np.float32)


def frame_levels(samples, rate):
    hop = rate // 100
    return samples[: len(samples) // hop * hop].reshape(-1, hop).std(axis=1)


@pytest.mark.parametrize("rate", [8000, 11_025, 16_000, 44_100])
@pytest.mark.parametrize("name", EFFECTS)
def test_an_effect_changes_the_sound_and_keeps_its_timing(name, rate):
    clean = speech(4, rate=rate)
    damaged = EFFECTS[name](clean.copy(), rate, np.random.default_rng(rate))
    assert damaged.shape == clean.shape and np.isfinite(damaged).all()
    assert 1 - np.corrcoef(clean, damaged)[0, 1] > 1e-7
    before, after = (levels - levels.mean() for levels in (frame_levels(clean, rate), frame_levels(damaged, rate)))
    delay = correlate(after, before).argmax() - (len(before) - 1)
    assert abs(delay) <= (5 if name == "reverberation" else 1)


@pytest.mark.parametrize("name", EFFECTS)
def test_an_effects_settings_do_not_depend_on_the_recording(name):
    """If they did, two sides with one seed would not have passed through the same channel."""
    short, long = np.random.default_rng(1), np.random.default_rng(1)
    EFFECTS[name](speech(2), RATE, short)
    EFFECTS[name](speech(5, seed=1), RATE, long)
    assert short.bit_generator.state == long.bit_generator.state


@pytest.mark.parametrize("family", FAMILIES)
def test_the_seed_decides_the_result_and_the_level_is_kept(family):
    clean = speech(2)
    kept = clean.copy()
    first, again, other = (damage(clean, RATE, [family], seed) for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other) and np.array_equal(clean, kept)
    assert first.dtype == np.float32 and np.linalg.norm(first) == pytest.approx(np.linalg.norm(clean), rel=1e-3)


@pytest.mark.parametrize("length", [0, 1, 7, 300])
@pytest.mark.parametrize("family", FAMILIES)
def test_silence_and_scraps_of_sound_pass(family, length):
    for seed in range(8):
        assert not damage(np.zeros(length), RATE, [family], seed).any()
        scrap = damage(noise(length), RATE, [family], seed)
        assert scrap.shape == (length,) and np.isfinite(scrap).all()


def test_a_chain_follows_the_path_of_the_sound_whatever_order_it_is_named_in():
    """So noise in the room is lost with the speech when a packet is."""
    chains = [["noise", "packet_loss"], ["packet_loss", "noise"]]
    results = [[damage(speech(4), RATE, chain, seed) for seed in range(6)] for chain in chains]
    assert np.array_equal(*results)
    assert max(np.mean(result == 0) for result in results[0]) > 0.01


def test_wideband_audio_loses_its_upper_band_to_a_telephone_codec():
    hertz, power = welch(damage(noise(32_000), 16_000, ["telephone_codec"], 0), 16_000)
    assert power[hertz > 4300].max() < 1e-4 * power[hertz < 3000].mean()


def test_a_misspelt_family_is_named():
    with pytest.raises(InputError, match="did you mean 'babble'"):
        damage(speech(1), RATE, ["babel"], 0)


def test_families_take_turns_and_leaving_one_out_changes_no_other_channel():
    every, some = dict(channels(100, 0)), dict(channels(100, 0, ["babble"]))
    assert {every[number].chain[0] for number in range(len(FAMILIES))} == set(FAMILIES)
    assert {len(channel.chain) for channel in every.values()} == {1, 2, 3}
    assert some == {number: channel for number, channel in every.items() if "babble" not in channel.chain} != every
