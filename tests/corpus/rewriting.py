"""Writes the simulated corpus again in the forms that users bring, with none of kwfast's readers or writers."""

import csv
import json
import shutil
from collections import defaultdict
from functools import cache

import numpy as np
import soundfile

from kwfast.corpus.preparing import Options, prepare_corpus

FORMS = ("ctm", "textgrid", "whisper", "mlf", "kaldi", "nist")
_SET_FOLDERS = {"background": "train", "dev": "dev", "eval": "test"}


def rewritten(corpus, form, folder):
    """Rewrite the simulated `corpus` under `folder`, prepare that, and return the new corpus folder."""
    source = folder / "source"
    sides = _table(corpus / "sides.tsv")
    words = defaultdict(list)
    for side, _, start, duration, word in map(str.split, (corpus / "words.ctm").read_text().splitlines()):
        words[side].append((word, float(start), round(float(start) + float(duration), 2)))
    for side in sides:
        side |= {"audio": corpus / side["audio"], "words": words[side["side"]], "id": side["side"]}

    if form == "kaldi":
        _write_kaldi(source, sides)
    elif form == "nist":
        _write_nist(source, sides, corpus)
    else:
        _write_speaker_folders(source, sides, form)
    columns = ["channel_type", "language", "session", *(["gender"] if form != "kaldi" else [])]
    rows = [[side["id"], *(side[name] for name in columns)] for side in sides]
    _write(folder / "information.csv", map(",".join, [["side", *columns], *rows]))
    options = Options(information=[folder / "information.csv"], lexicon=corpus / "lexicon.txt")
    prepare_corpus(source, folder / "corpus", options)
    return folder / "corpus"


def original_id(side_id):
    """NIST's ids end in the channel."""
    return side_id.partition(":")[0]


def enrolled_on(protocol):
    """Each model's sides under their original ids, which identify it whatever its name."""
    return {model: frozenset(map(original_id, sides)) for model, sides in protocol.enrolments.items()}


def textgrid(tiers):
    """The long form of {tier: [(text, start, end)]}, with empty intervals in the pauses."""
    last = max(end for words in tiers.values() for _, _, end in words)
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", "xmin = 0", f"xmax = {last}"]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, words) in enumerate(tiers.items(), 1):
        intervals = [("", 0, 0)]
        for text, start, end in words:
            intervals += [("", intervals[-1][2], start), (text.replace('"', '""'), start, end)]
        intervals = [each for each in intervals if each[2] > each[1]]
        lines += [f"item [{number}]:", 'class = "IntervalTier"', f'name = "{name}"', "xmin = 0", f"xmax = {last}"]
        lines.append(f"intervals: size = {len(intervals)}")
        for place, (text, start, end) in enumerate(intervals, 1):
            lines += [f"intervals [{place}]:", f"xmin = {start}", f"xmax = {end}", f'text = "{text}"']
    return lines


def _whisper(words):
    entries = [{"word": f" {word.capitalize()},", "start": start, "end": end} for word, start, end in words]
    return [json.dumps({"segments": [{"words": entries[first : first + 7]} for first in range(0, len(entries), 7)]})]


def _mlf(name, words):
    labels = [f"{round(start * 1e7)} {round(end * 1e7)} {word.upper()} -512.25" for word, start, end in words]
    return ["#!MLF!#", f'"*/{name}.rec"', *labels, "."]


def _ctm(name, channel, words, offset=0):
    return [f"{name} {channel} {offset + start:.6f} {end - start:.2f} {word} 0.9" for word, start, end in words]


def _write_speaker_folders(source, sides, form):
    for side in sides:
        name, words = side["side"], side["words"]
        suffix, lines = {
            "ctm": ("ctm", _ctm(name, "A", words[::-1])),
            "textgrid": ("TextGrid", textgrid({"words": words})),
            "whisper": ("json", _whisper(words)),
            "mlf": ("mlf", _mlf(name, words)),
        }[form]
        folder = source / _SET_FOLDERS[side["set"]] / side["speaker"]
        _write(folder / f"{name}.{suffix}", lines)
        shutil.copy(side["audio"], folder)


def _write_kaldi(source, sides):
    """A recording holds a woman's side and then a man's, and the CTM counts time from its start."""
    for set_name, folder in _SET_FOLDERS.items():
        lists = defaultdict(list)
        women, men = ([side for side in sides if (side["set"], side["gender"]) == (set_name, g)] for g in "fm")
        for number, pair in enumerate(zip(women, men, strict=True)):
            name, offset = f"{set_name}-tape{number}", 0
            for side in pair:
                samples, rate = _samples(side["audio"])
                end = -1 if offset else len(samples) / rate
                lists["segments"].append(f"{side['side']} {name} {offset} {end}")
                lists["utt2spk"].append(f"{side['side']} {side['speaker']}")
                lists["spk2gender"].append(f"{side['speaker']} {side['gender']}")
                lists["ctm"] += _ctm(name, 1, side["words"], offset)
                offset = end
            (source / "flac").mkdir(parents=True, exist_ok=True)
            joined = np.concatenate([_samples(side["audio"])[0] for side in pair])
            soundfile.write(source / "flac" / f"{name}.flac", joined, rate)
            lists["wav.scp"].append(f"{name} flac -c -d -s flac/{name}.flac |")
        for name, lines in lists.items():
            _write(source / folder / name, dict.fromkeys(lines))


def _write_nist(source, sides, corpus):
    """Each side is channel A or B of a call, with somebody else talking on the other."""
    ctm, listed = [], {}
    for number, side in enumerate(sides):
        name, channel, other = side["side"], number % 2, sides[number - len(sides) // 2]
        samples, rate = _samples(side["audio"])
        call = [samples, np.resize(_samples(other["audio"])[0], len(samples))][:: 1 - 2 * channel]
        (source / "data").mkdir(parents=True, exist_ok=True)
        soundfile.write(source / "data" / f"{name}.sph", np.stack(call, axis=1), rate, format="NIST")
        ctm += _ctm(name, "AB"[channel], side["words"]) + _ctm(name, "BA"[channel], other["words"][:3])
        side["id"], listed[name] = f"{name}:{'ab'[channel]}", f"{name}.sph:{'AB'[channel]}"
    _write(source / "asr.ctm", ctm)

    def write_models(path, pairs):
        models = defaultdict(list)
        for model, side in pairs:
            models[model].append(listed[side])
        _write(path, (f"{model} {','.join(segments)}" for model, segments in models.items()))

    background = [(side["speaker"], side["side"]) for side in sides if side["set"] == "background"]
    write_models(source / "background.trn", background)
    gender = {side["side"]: side["gender"] for side in sides}
    for path in corpus.glob("conditions/*/*.trials.tsv"):
        set_name = path.name.partition(".")[0]
        stem = source / set_name / path.parent.name
        enrolments = _table(path.with_name(f"{set_name}.enroll.tsv"))
        write_models(stem.with_suffix(".trn"), [(row["model"], row["side"]) for row in enrolments])
        trials = [row.values() for row in _table(path)]
        _write(stem.with_suffix(".ndx"), (f"{model} {gender[side]} {listed[side]}" for model, side, _ in trials))
        key = [f"{model},{side.upper()},{listed[side][-1].lower()},{label},Y" for model, side, label in trials]
        _write(stem.with_suffix(".key"), ["model_id,segment_id,channel,trial_type,all_trials", *key])


@cache
def _samples(path):
    return soundfile.read(path, dtype="int16")


def _table(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


def _write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))
