"""Enrol, verify and identify callers. It uses the simulated voices of `kwfast demo --out demo`."""

import kwfast


def call(name):
    return kwfast.Side(f"demo/corpus/audio/{name}.wav", words="demo/corpus/words.ctm")


customers = kwfast.WatchList("customers.h5", kwfast.load("demo/model.h5"))
first_calls = {name: [call(f"{name}-0"), call(f"{name}-1")] for name in ("eval00", "eval01", "eval02")}
customers.enroll_many(first_calls, existing="replace")

for caller in ("eval00-3", "eval04-3"):
    result = customers.verify("eval00", call(caller))
    print(f"{caller} claims to be eval00: llr {result.llr:+.1f},", "accept" if result.accepts(0.5) else "reject")
    for warning in result.warnings:
        print("  warning:", warning)
    print("  on the list:", customers.identify(call(caller), false_alarm_rate=0.2).name or "none of them")
