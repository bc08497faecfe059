import numpy as np
import pytest
import soundfile
from scipy.fft import dct

from kwfast.errors import InputError
from kwfast.formats.htk import read_htk
from kwfast.frontend.cepstra import Bank, cepstral_map, filterbank
from kwfast.frontend.features import FrontEnd, analyse
from kwfast.frontend.signal import Signal
from kwfast.frontend.spectrum import power_spectrum

HCOPY_BANK = Bank(23, "mel", 0, 8000)
LIFTER = 1 + 11 * np.sin(np.pi * np.arange(13) / 22)
LINEAR = Bank(48, "linear", 0, 4000)


def hcopy(shared, settings):
    """The samples, and HCopy's (T, 3, 13) cepstra, deltas and accelerations with C0 or the energy first, unliftered."""
    folder = shared / "samples" / "htk_features" / "kaldi"
    features = read_htk(folder / f"test.wav.fea_htk.{settings}").reshape(-1, 3, 13)
    return soundfile.read(folder / "test.wav", dtype="int16")[0], np.roll(features, 1, axis=2) / LIFTER


@pytest.mark.parametrize(("settings", "pre_emphasis", "first"), [(1, 0.0, 0), (4, 0.97, 1)])
def test_cepstra_agree_with_hcopy(shared, settings, pre_emphasis, first):
    samples, expected = hcopy(shared, settings)
    energies = power_spectrum(samples, 16000, pre_emphasis=pre_emphasis) @ filterbank(HCOPY_BANK, 16000, 257).T
    cepstra = np.log(energies) @ cepstral_map(HCOPY_BANK, 13)
    np.testing.assert_allclose(cepstra[:, first:], expected[:, 0, first:], atol=2e-4)


def test_cached_features_agree_with_hcopy_to_their_rounding(shared):
    samples, expected = hcopy(shared, 4)
    frontend = FrontEnd(filters=23, cepstra=13, deltas=(2, 2), normalise="none")
    analysis = analyse(Signal(samples, 16000), [frontend], pitch=False)
    errors = (analysis.frames(frontend, analysis.speech).reshape(-1, 3, 13) - expected)[:, :, 1:]
    assert (np.sqrt(np.mean(errors**2, axis=(0, 2))) < [0.045, 0.015, 0.005]).all()
    assert np.abs(errors).max() < 0.2


@pytest.mark.parametrize("bank", [HCOPY_BANK, LINEAR, Bank(28, "mel", 200, 3400)])
def test_the_plain_map_is_the_cosine_transform(bank):
    expected = dct(np.eye(bank.filters))[:, :20] / np.sqrt(2 * bank.filters)
    np.testing.assert_allclose(cepstral_map(bank, 20), expected, atol=1e-6)


def formant(hertz):
    """The log energies in LINEAR of one broad peak."""
    return np.exp(-(((np.linspace(0, 4000, 50)[1:-1] - hertz) / (0.2 * hertz)) ** 2))


@pytest.mark.parametrize("warp", [0.9, 1.1])
@pytest.mark.parametrize("bend", [None, 2000])
def test_a_warp_moves_the_formants(warp, bend):
    warped = formant(1500) @ cepstral_map(LINEAR, 12, bend, warp)
    np.testing.assert_allclose(warped, formant(1500 * warp) @ cepstral_map(LINEAR, 12, bend), atol=0.05)


def test_bent_cosines_imitate_a_mel_bank():
    def cepstra(bank, bend):
        weights = filterbank(bank, 8000, 2049)
        return weights @ np.cos(np.linspace(0, 7, 2049)) / weights.sum(axis=1) @ cepstral_map(bank, 8, bend)

    mel = cepstra(Bank(48, "mel", 0, 4000), None)
    assert np.abs(cepstra(LINEAR, 700) - mel).max() < 0.1 * np.abs(cepstra(LINEAR, None) - mel).max()


@pytest.mark.parametrize(
    ("bank", "message"),
    [
        (Bank(28, "mel", 0, 8000), "does not lie"),
        (Bank(28, "mel", 900, 300), "does not lie"),
        (Bank(128, "mel", 0, 4000), "narrow"),
    ],
)
def test_an_impossible_bank_is_refused(bank, message):
    with pytest.raises(InputError, match=message):
        filterbank(bank, 8000, 129)
