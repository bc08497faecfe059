"""Training a model's aligner on the background's words or plain text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from msgspec import structs

from kwfast.acoustic.units import Inventory, make_inventory, word_frames
from kwfast.acoustic.word_search import FILLER
from kwfast.extractors.front_ends import FrontEnds
from kwfast.frontend.features import FrontEnd
from kwfast.frontend.normalise import reference_frames
from kwfast.pipeline.job import Job
from kwfast.pipeline.sampling import BackgroundSample, Item, by_speaker, spread
from kwfast.recipes.settings import Recipe
from kwfast.segmentation.aligner import Aligner
from kwfast.segmentation.sound_models import Speech, as_spoken
from kwfast.segmentation.sound_training import Example, train_sounds, with_usual_shortfall
from kwfast.segmentation.text_calibration import TextCalibration

_MOST_SIDES = 3000
_HELD_OUT = 6  # one speaker in so many, for the calibration of the text's llr
_FRAMES, _HELD_OUT_FRAMES = 600_000, 120_000
_FEWEST_FRAMES = 2000  # from each side that has them, so that a few hundred speakers are met
_SIDES_A_ROUND = 32  # are read at a time, until there are frames enough
_LETTER_PAIRS = 40  # without a lexicon; the "t" of "th" is another sound than the others
_FILLER_FACTORS = (1.0, 1.25, 1.5, 2.0)
_CEPSTRA = 13  # the higher ones tell more of the speaker than of the sound


def with_aligner(job: Job, sample: BackgroundSample, front_ends: FrontEnds) -> FrontEnds:
    """Where the background has plain text, or has word times and the recipe compares words."""
    items = [item for item in job.usable(sample.models()) if item.entry.side.has_transcript][:_MOST_SIDES]
    sides, recipe = [item.entry.side for item in items], sample.recipe
    views = [units.frontends[0] for units in recipe.units.values() if units.extractor.needs_words and units.frontends]
    if not (sides and views) and not any(side.has_text for side in sides):
        return front_ends
    frontend = aligner_frontend(recipe.frontends[views[0]] if views else front_ends.views[0])
    digests = [(item.speaker, item.entry.side.digest()) for item in items]
    inputs = frontend, front_ends.rate, front_ends.masking, job.corpus.lexicon, recipe.check_words, digests
    aligner = job.stage(Aligner | None, inputs, partial(train_aligner, job, recipe, front_ends, frontend, items))
    return replace(front_ends, aligner=aligner)


def aligner_frontend(view: FrontEnd) -> FrontEnd:
    """On the same cached filterbank as a view."""
    return structs.replace(view, cepstra=min(_CEPSTRA, view.filters), pitch=False, deltas=(2, 2), normalise="cmvn")


def train_aligner(
    job: Job, recipe: Recipe, front_ends: FrontEnds, frontend: FrontEnd, items: Sequence[Item], gaussians: int = 16
) -> Aligner | None:
    job.workers.say("Training the aligner")
    held_out = {item for own in by_speaker(items)[1::_HELD_OUT] for item in own}
    examples, unseen = (
        _examples(job, front_ends, frontend, spread(own), frames)
        for own, frames in ((set(items) - held_out, _FRAMES), (held_out, _HELD_OUT_FRAMES))
    )
    each = partial(job.workers.map, "Aligning")
    sounds = examples and train_sounds(_inventory(job, examples), examples, gaussians, each, job.workers.threads)
    if not sounds:
        return None
    sounds = with_usual_shortfall(sounds, unseen or examples, each)
    # Where even the right words fit loosely, a cheap filler would take them, and a missing word would count as said.
    for factor in _FILLER_FACTORS:
        priced = replace(sounds, shortfall=factor * sounds.shortfall)
        calibration = TextCalibration.fit(priced, unseen, each)
        if calibration is None or calibration.rejects(FILLER * priced.shortfall):
            break
    return Aligner(frontend, priced, calibration, recipe.check_words)


def _inventory(job: Job, examples: Sequence[Example]) -> Inventory:
    lexicon = job.corpus.lexicon
    counts = Counter(part for example in examples for word in example.text for part in as_spoken(word, lexicon))
    tokens = {word: [0.0] * count for word, count in counts.items()}
    return make_inventory(tokens, [], lexicon, sub_words=True, pairs=_LETTER_PAIRS)


def _examples(job: Job, front_ends: FrontEnds, frontend: FrontEnd, items: list[Item], frames: int) -> list[Example]:
    """The start of as many sides as it takes to give so many frames."""
    sides, quota = {item.id: item.entry.side for item in items}, max(_FEWEST_FRAMES, frames // max(len(items), 1))

    def example(id: str) -> Example | None:
        utterance = front_ends.utterance(sides[id], id, job.folder.features)
        whole = front_ends.of_everybody(utterance).for_alignment(frontend)
        speech = Speech(whole.frames[:quota].copy(), whole.active[:quota])
        spoken = int(reference_frames(whole.active, len(whole.active)).sum())
        if not utterance.side.has_words:
            return Example(speech, utterance.side.read_text(), None, spoken)
        if utterance.spoken is None or utterance.words_misfit:
            return None
        spans = word_frames(utterance.spoken.words, len(whole.frames))
        count = int((spans[:, 1] <= quota).cumprod().sum())
        return Example(speech, utterance.spoken.words.text[:count], spans[:count], spoken)

    examples: list[Example] = []
    for first in range(0, len(items), _SIDES_A_ROUND):
        if sum(len(each.speech.frames) for each in examples) < frames:
            found = job.map_ids("Gathering frames", example, list(sides)[first : first + _SIDES_A_ROUND])
            examples += [each for each in found if each and each.text and len(each.speech.frames)]
    return examples
