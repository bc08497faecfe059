"""Fits the pretrained model, src/kwfast/api/pretrained.h5, on the background and dev sets of three corpora.

usage: python tools/make_pretrained.py CORPORA WORK [--out FILE] [--leave-out CORPUS]

CORPORA holds their folders. WORK keeps the embeddings for the next call. The encoder is the one in KWFAST_ENCODER,
which must be the default encoder or another export of it. The file gets fitted totals only: a within-speaker scatter
from the background sets, a calibration from the dev sets, and HMMs of letters for alignment.
"""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import structs

from kwfast import Corpus, Entry, Model, Side, __version__
from kwfast.api.model import PRETRAINED_FILE
from kwfast.augmentation.channels import Channel, channels
from kwfast.augmentation.families import damage
from kwfast.calibration.calibration import Calibration
from kwfast.calibration.key import Key
from kwfast.calibration.validation import validate
from kwfast.corpus.reading import read_corpus
from kwfast.encoder.encoder import load_encoder
from kwfast.encoder.source import DEFAULT_ENCODER
from kwfast.extractors.embedding import Embedding
from kwfast.extractors.statistics import QUALITY
from kwfast.frontend.spectrum import resample
from kwfast.pipeline.aligner_training import aligner_frontend, train_aligner
from kwfast.pipeline.calibration_plan import CalibrationPlan
from kwfast.pipeline.intake import choose_front_ends
from kwfast.pipeline.job import start_job
from kwfast.pipeline.sampling import BackgroundSample, by_speaker, items_of
from kwfast.pipeline.scoring import score_lists
from kwfast.pipeline.statistics_store import StatisticsStore
from kwfast.pipeline.system_training import train_cohorts
from kwfast.pipeline.trial_lists import key_of
from kwfast.pipeline.wccn_training import own_scatter
from kwfast.recipes.files import load_recipe
from kwfast.recipes.settings import Augmentation, Recipe
from kwfast.scoring.embeddings import EmbeddingScorer
from kwfast.scoring.mismatch import DomainMismatch
from kwfast.scoring.raw import RawScores
from kwfast.scoring.shared_audio import KnownAudio
from kwfast.scoring.systems import Systems
from kwfast.segmentation.aligner import Aligner
from kwfast.segmentation.segmenter import shipped_segmenter
from kwfast.store.ragged import Ragged, join, take
from kwfast.store.records import identity

CREDITS = {
    "libri-sides": "LibriSpeech (Panayotov, Chen, Povey and Khudanpur, 2015; CC BY 4.0) over simulated channels",
    "an4-phrases": "AN4 (Carnegie Mellon University, 1991-2005)",
    "ocean-phrases": "speechocean762 (Zhang and others, 2021; CC BY 4.0)",
}
RECIPE = load_recipe(
    {
        "extends": "neural",
        "name": "pretrained",
        "rate": 8000,  # of speech detection and the quality measures; the encoder takes the full band
        "segment": False,  # the corpora hold one talker and nothing else, so the segmenter is added afterwards
        "background": {"warps": []},
        "systems": {"hmm_supervector": False, "gmm_supervector": False},
    }
)
_SHORT_SECONDS = 10  # a corpus whose sides are shorter is one of phrases
_JOINED_PHRASES, _SESSIONS = 4, 2
_REAL_SESSIONS_WEIGHT = 3  # of a corpus of long sides, beside the two versions of one of phrases
_GAUSSIANS = 10  # in each of the aligner's states, which keeps the file under 1 MB
_MARGIN = 0.5  # taken off the llr, since strangers in an unseen domain sound more alike than those fitted on


@dataclass(frozen=True)
class Joined:
    """Phrases end to end and through a simulated channel, as the audio of one side."""

    phrases: Sequence[Side]
    rate: int
    channel: Channel

    @property
    def digest(self) -> str:
        return identity([phrase.recording_digest() for phrase in self.phrases], self.channel.chain, self.channel.seed)

    def __call__(self) -> np.ndarray:
        samples = np.concatenate([resample(*phrase.read_audio(), self.rate) for phrase in self.phrases])
        return damage(samples, self.rate, self.channel.chain, self.channel.seed)


def simulated_sessions(corpus: Corpus) -> Iterator[Entry]:
    """Longer sides from a corpus of phrases, in sessions that each have a channel; half of them at 8 kHz.

    Such a corpus has one session for each speaker, which would teach calibration to expect too close a match.
    """
    groups = by_speaker(items_of(corpus.select()))
    drawn, rng = channels(_SESSIONS * len(groups), seed=2), np.random.default_rng(0)
    for group in groups:
        sessions = [(next(drawn)[1], int(rng.choice([8000, 16000]))) for _ in range(_SESSIONS)]
        for number, first in enumerate(range(0, len(group), _JOINED_PHRASES)):
            entry, phrases = group[first].entry, [item.entry.side for item in group[first : first + _JOINED_PHRASES]]
            channel, rate = sessions[session := number % _SESSIONS]
            side = Side(Joined(phrases, rate, channel), rate=rate, session=session, **entry.side.information)
            yield replace(entry, side=side)


def recipe_for(store: StatisticsStore) -> Recipe:
    """Simulated sessions are not damaged a second time."""
    simulated = store.job.select("dev")[0].side.is_lazy
    return structs.replace(RECIPE, augmentation=Augmentation(channels=0)) if simulated else RECIPE


def read_versions(folder: Path) -> list[Corpus]:
    """A corpus without its eval set and then, if it is one of phrases, its simulated sessions."""
    corpus = read_corpus(folder)
    corpus = corpus.without(entry.id for entry in corpus.select("eval"))
    for entry in corpus.select():  # users' recordings come without a channel type, and in any language
        known = entry.side.information
        entry.side.information = {name: known[name] for name in ("gender", "session") if name in known}
    is_short = np.median([entry.side.duration() for entry in corpus.select()]) < _SHORT_SECONDS
    return [corpus, Corpus(simulated_sessions(corpus))] if is_short else [corpus]


@contextmanager
def open_stores(corpora: Path, work: Path, names: Sequence[str]) -> Iterator[list[list[StatisticsStore]]]:
    """For each version of each corpus."""
    extractors = {"encoder": Embedding(replace(load_encoder().identity, name=DEFAULT_ENCODER), full_band=True)}
    with ExitStack() as jobs:

        def store(corpus: Corpus, folder: Path) -> StatisticsStore:
            job = replace(jobs.enter_context(start_job(corpus, folder, progress=True)), keeps_stages=False)
            return StatisticsStore(job, choose_front_ends(RECIPE, job.select("dev")[:1], {}), extractors)

        yield [
            [store(corpus, work / f"{name}-{number}") for number, corpus in enumerate(read_versions(corpora / name))]
            for name in names
        ]


def fit_systems(stores: list[StatisticsStore]) -> Systems:
    """Each corpus counts the same in the scatter. No recording is remembered."""
    samples = [BackgroundSample(recipe_for(store), store.job.select("background")) for store in stores]
    wccn, first = RECIPE.systems["encoder_wccn"], stores[0]
    scatter = np.mean([own_scatter(store, sample, wccn) for store, sample in zip(stores, samples, strict=True)], axis=0)
    scorers = {name: EmbeddingScorer(each, scatter if each is wccn else None) for name, each in RECIPE.systems.items()}
    items = [sample.nap(wccn)[0] for sample in samples]
    profiles = join([store.read(own, [QUALITY]).profiles for store, own in zip(stores, items, strict=True)])
    speakers = np.array([f"{number} {item.speaker}" for number, own in enumerate(items) for item in own])
    real = np.array([not item.channel for own in items for item in own])
    mismatch = {name: DomainMismatch.fit(rows[real], speakers[real], rows[~real]) for name, rows in profiles.items()}
    no_audio = KnownAudio(np.zeros(0, np.str_), Ragged.sized(np.zeros(0, np.uint32), []))
    cohorts = train_cohorts(first, samples[0], scorers)
    return Systems(RECIPE, first.front_ends, first.extractors, scorers, cohorts, no_audio, mismatch, {})


def dev_trials(stores: list[list[StatisticsStore]], systems: Systems) -> tuple[RawScores, Key]:
    """The calibration trials of every corpus, numbered so that no two corpora share a speaker or a list."""
    scores, keys, speakers, lists = [], [], 0, 0
    for versions in stores:
        for store in versions:
            plan = CalibrationPlan.of(store.job.corpus, [], store.job.select("dev"))
            own = [trials for trials in plan.lists((), recipe_for(store).augmentation) if len(trials.tests)]
            store.ensure(item for trials in own for item in trials.items)
            raw, key = score_lists(store, systems, own), key_of(own)
            for _ in range(_REAL_SESSIONS_WEIGHT if len(versions) == 1 else 1):  # every list weighs the same
                scores.append(raw)
                keys.append(replace(key, speakers=key.speakers + speakers, lists=key.lists + lists))
                lists += len(own)
        speakers += len({entry.speaker for entry in versions[0].job.select("dev")})
    return join(scores), join(keys)


def with_margin(calibration: Calibration) -> Calibration:
    (fuser,), alarms = calibration.fusers["llr"], calibration.alarms
    lowered = replace(fuser, outliers=replace(fuser.outliers, shift=fuser.outliers.shift - _MARGIN))
    return replace(
        calibration, fusers={"llr": (lowered,)}, alarms=replace(alarms, thresholds=alarms.thresholds - _MARGIN)
    )


def fit_aligner(stores: list[StatisticsStore]) -> Aligner | None:
    """On the first corpus, and of letters, since the file holds no dictionary."""
    job, front_ends = replace(stores[0].job, corpus=Corpus(stores[0].job.corpus.entries)), stores[0].front_ends
    items = items_of(job.select("background", "dev"))
    return train_aligner(job, RECIPE, front_ends, aligner_frontend(front_ends.views[0]), items, _GAUSSIANS)


def fit_pretrained(corpora: Path, work: Path, names: Sequence[str] = tuple(CREDITS)) -> Model:
    with open_stores(corpora, work, names) as stores:
        systems = fit_systems([versions[-1] for versions in stores])
        aligner = fit_aligner([versions[0] for versions in stores])
        raw, key = dev_trials(stores, systems)
    calibration = with_margin(Calibration.fit(RECIPE, raw, key))
    distinct = np.sort(np.unique(np.hstack([key.speakers, *raw.scores.values()]), axis=0, return_index=True)[1])
    validation = validate(calibration, RECIPE, take(raw, distinct), take(key, distinct), shift=-_MARGIN)
    segmenter = replace(shipped_segmenter(), encoder=systems.extractors["encoder"].identity)
    front_ends = replace(systems.front_ends, segmenter=segmenter, aligner=aligner)
    systems = replace(systems, recipe=structs.replace(RECIPE, segment=True), front_ends=front_ends)
    notes = {
        "Trained by": f"kwfast {__version__}",
        "Recipe": RECIPE.name,
        "Systems": ", ".join(RECIPE.systems),
        "Encoder": DEFAULT_ENCODER,
        "Input": "audio at 8000 Hz or more",
        "Background": "; ".join(CREDITS[name] for name in names),
        "Calibration": f"generic: {calibration.speakers} speakers reading English, with simulated damage. "
        "For a case, `kwfast calibrate pretrained` on recordings like it",
    }
    return Model.of(systems, calibration, validation, notes, {}, [])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--out", type=Path, default=PRETRAINED_FILE)
    parser.add_argument("--leave-out", choices=CREDITS)
    given = parser.parse_args()
    fit_pretrained(given.corpora, given.work, [name for name in CREDITS if name != given.leave_out]).save(given.out)
    given.out.chmod(0o644)  # a model is saved for its owner alone, but this one holds nobody's voice
