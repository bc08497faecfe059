"""Compare recipes on a corpus:  python evaluate_corpus.py CORPUS"""

import sys

import kwfast

for recipe in ("default", "boakye2004"):
    metrics = kwfast.run(sys.argv[1], f"results/{recipe}", recipe, progress=True)
    for condition, sets in metrics["conditions"].items():
        if found := sets.get("eval", {}).get("llr"):  # a blind set has scores, but no figures
            print(f"{recipe:12} {condition:8} EER {found['eer']:.1%}  Cllr {found['cllr']:.2f}")
