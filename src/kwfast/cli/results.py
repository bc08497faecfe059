"""Printing the result of one comparison."""

import json
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import kwfast
from kwfast.cli.printing import echo, print_table

if TYPE_CHECKING:
    from kwfast.api.result import Result
    from kwfast.api.sources import Source

_TIME_ROWS, _WORDS_A_ROW = 12, 5


def decision_of(result: "Result", p_target: float | None, c_miss: float, c_fa: float) -> dict[str, Any]:
    if p_target is None:
        return {}
    accepted = result.accepts(p_target, c_miss=c_miss, c_fa=c_fa)
    return {"decision": "accept" if accepted else "reject", "p_target": p_target, "c_miss": c_miss, "c_fa": c_fa}


def print_json(
    result: "Result", decision: dict[str, Any], model: "kwfast.Model", enrolled: "list[Source]", test: "Source"
) -> None:
    record = {
        "model": model.identity,
        "version": kwfast.__version__,
        "inputs": {"enrolment": [each.as_dict() for each in enrolled], "test": test.as_dict()},
    }
    echo(json.dumps(result.as_dict() | decision | record, indent=2))


def print_result(result: "Result", decision: dict[str, Any]) -> None:
    low, high = result.interval
    if not result.usable:
        echo(f"No evidence ({result.reason}): the llr is 0")
    elif result.qualifier:
        end = f"from {low:+.2f} up" if result.qualifier == "at least" else f"from {high:+.2f} down"
        terms = f"natural log; calibration can support no more; 95% interval {end}"
        echo(f"llr {result.llr:+.2f} {result.qualifier} ({terms}); log10 LR {result.log10_lr:+.2f} {result.qualifier}")
    else:
        terms = f"natural log; 95% interval {low:+.2f} to {high:+.2f}"
        echo(f"llr {result.llr:+.2f} ({terms}); log10 LR {result.log10_lr:+.2f}")
    echo(f"Speech used: {result.enrolled_seconds:.1f} s enrolled, {result.test_seconds:.1f} s tested")
    if result.talker:
        echo(f"The likest in the test is {result.talker}")
    if result.text_llr is not None:
        echo(f"That the test says its text: llr {result.text_llr:+.2f}")
    if decision:
        echo("Decision: {decision}, at p_target {p_target:g}, c_miss {c_miss:g}, c_fa {c_fa:g}".format(**decision))
    for warning in result.warnings:
        echo(f"Warning: {warning}")


def print_evidence(result: "Result", all_words: bool) -> None:
    """Along time, and then for repeated words. Nothing is ranked, since the order of single words is mostly chance."""
    if not (words := result.evidence):
        return
    parts, span = defaultdict(list), max(words[-1].start - words[0].start, 1e-9) * (1 + 1e-9)
    for number, word in enumerate(words):
        is_alone = all_words or len(words) <= _TIME_ROWS
        parts[number if is_alone else int(_TIME_ROWS * (word.start - words[0].start) / span)].append(word)
    rows = [["evidence along time", "start", "end", "share"]]
    for part in parts.values():
        said = " ".join(word.word for word in part[:_WORDS_A_ROW]).strip()
        label = said + " ..." * (len(part) > _WORDS_A_ROW) if said else "speech"
        rows.append([label, f"{part[0].start:.2f}", f"{part[-1].end:.2f}", f"{sum(word.share for word in part):+.3f}"])
    echo()
    print_table([*rows, *([f"({name})", "", "", f"{share:+.3f}"] for name, share in result.remainder.items())])
    totals, shared = result.word_totals, set(result.shared_words)
    if frequent := sorted(sorted(totals, key=lambda total: -total.tokens)[: None if all_words else _TIME_ROWS]):
        rows = [["repeated word", "tokens", "share", "95% margin", "in the enrolment"]]
        for name, tokens, _, share, margin in frequent:
            rows.append([name, str(tokens), f"{share:+.3f}", f"{margin:.3f}", "yes" if name in shared else ""])
        echo()
        print_table(rows)
