"""Put a part of your own through kwfast's back end:  python own_vectors.py CORPUS"""

import sys

import numpy as np
from scipy.signal import welch

import kwfast


def long_term_spectrum(side):
    """Any function from a side to a vector will do, such as a neural embedding."""
    samples, rate = side.read_audio()
    levels = np.log(welch(samples, rate, nperseg=rate // 32)[1][:128] + 1e-12)
    return levels - levels.mean()


recipe = {
    "units": {"spectrum": {"kind": "external"}},
    "systems": {"spectrum": {"units": ["spectrum"], "length_norm": True, "nap": "all", "norm": "s"}},
}
metrics = kwfast.run(sys.argv[1], "results/spectrum", recipe, parts={"spectrum": long_term_spectrum})
for condition, sets in metrics["conditions"].items():
    print(f"{condition}: dev EER {sets['dev']['systems']['spectrum']['eer']:.1%}")
