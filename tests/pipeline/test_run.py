import json
import shutil
import stat
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import soundfile
from typer.testing import CliRunner

import kwfast
from kwfast.cli.main import app
from kwfast.corpus.reading import read_corpus
from kwfast.evaluation.metrics import measure
from kwfast.formats.tables import read_table, write_table
from tests.jobs import QUICK, assert_same_scores, copied, quick, remade, scores, with_label, words_of


@pytest.fixture(scope="module")
def quick_run(simulated_corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("quick")
    kwfast.run(simulated_corpus, folder, QUICK)
    return folder


def eer(corpus, folder, column="llr"):
    table = with_label(corpus, scores(folder))
    return measure(table[column].to_numpy(), table["is_target"].to_numpy()).eer


def test_a_run_scores_every_trial_in_order_and_reports_on_them(simulated_corpus, finished_run):
    table, trials = scores(finished_run), read_table(simulated_corpus / "conditions/short/eval.trials.tsv").frame
    assert table.columns == ["model", "side", "llr", "hmm_supervector", "gmm_supervector"]
    assert table.select("model", "side").equals(trials.select("model", "side"))
    metrics = json.loads((finished_run / "metrics.json").read_text())["conditions"]["short"]
    assert metrics["eval"]["llr"]["eer"] == pytest.approx(eer(simulated_corpus, finished_run))
    assert metrics["dev"]["llr_out_of_fold"]["eer"] < 0.2
    assert "Tippett" in (finished_run / "report.html").read_text()


def test_voiceprints_are_private_and_the_model_and_report_name_nothing(simulated_corpus, finished_run):
    for path in [finished_run / "model.h5", *finished_run.glob("store/**/*.h5"), *finished_run.glob("cache/*/*")]:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    for name in ("model.h5", "report.html", "metrics.json"):
        content = (finished_run / name).read_bytes()
        for secret in (simulated_corpus.name + "/", ".wav", "background00", "dev00"):
            assert secret.encode() not in content


def test_threads_do_not_change_the_scores(simulated_corpus, quick_run, tmp_path):
    kwfast.run(simulated_corpus, tmp_path / "one", QUICK, n_threads=1)
    kwfast.run(simulated_corpus, tmp_path / "three", QUICK, n_threads=3)
    assert_same_scores(quick_run, tmp_path / "one")
    assert_same_scores(quick_run, tmp_path / "three")


def test_train_and_score_give_what_run_gives(simulated_corpus, quick_run, tmp_path):
    kwfast.score(kwfast.train(simulated_corpus, QUICK), simulated_corpus, tmp_path)
    assert_same_scores(quick_run, tmp_path)


def test_a_blind_eval_set_gets_the_same_scores(simulated_corpus, quick_run, tmp_path):
    hidden = pl.when(pl.col("set") != "eval").then("speaker")
    corpus = copied(simulated_corpus, tmp_path / "corpus", lambda sides: sides.with_columns(speaker=hidden))
    for path in corpus.glob("conditions/*/eval.trials.tsv"):
        write_table(path, read_table(path).frame.drop("label"))
    metrics = kwfast.run(corpus, tmp_path / "out", QUICK)
    assert_same_scores(quick_run, tmp_path / "out")
    assert "llr" not in metrics["conditions"]["short"]["eval"]


def test_without_a_dev_set_background_speakers_are_held_out(simulated_corpus, tmp_path):
    corpus = copied(
        simulated_corpus, tmp_path / "corpus", lambda s: s.with_columns(pl.col("set").replace("dev", "background"))
    )
    for path in corpus.glob("conditions/*/dev.*"):
        path.unlink()
    metrics = kwfast.run(corpus, tmp_path / "out", QUICK)
    assert "held-out background" in kwfast.load(tmp_path / "out/model.h5").description["Calibration"]
    assert metrics["conditions"]["multi"]["eval"]["llr"]["cllr"] < 0.8


def test_too_few_speakers_to_calibrate_is_an_error(simulated_corpus):
    entries = read_corpus(simulated_corpus).select("background")[:16]
    with pytest.raises(kwfast.InputError, match="too few speakers to calibrate"):
        kwfast.train(kwfast.Corpus(entries))


def test_no_background_is_named(simulated_corpus):
    with pytest.raises(kwfast.InputError, match="no usable background"):
        kwfast.train(kwfast.Corpus(read_corpus(simulated_corpus).select("dev")))


def test_without_word_times_the_systems_that_need_none_go_on(simulated_corpus, tmp_path):
    corpus = copied(simulated_corpus, tmp_path / "corpus")
    (corpus / "words.ctm").unlink()
    kwfast.run(corpus, tmp_path / "out")
    assert scores(tmp_path / "out")["hmm_supervector"].is_null().all()
    assert eer(corpus, tmp_path / "out") < 0.3
    with pytest.raises(kwfast.InputError, match=r"'keywords'.*give the sides a `text`"):
        kwfast.train(corpus, "boakye2004")


def test_a_bad_file_stops_a_run_and_spares_earlier_results_or_is_skipped(simulated_corpus, quick_run, tmp_path):
    corpus, out = copied(simulated_corpus, tmp_path / "corpus"), shutil.copytree(quick_run, tmp_path / "out")
    (corpus / "audio/eval00-1.wav").write_text("not audio")
    for name in ("background01-0", "dev01-0"):  # their headers are sound, so only decoding finds them out
        samples, rate = soundfile.read(corpus / f"audio/{name}.wav")
        soundfile.write(corpus / f"audio/{name}.wav", np.where(samples > 0, np.nan, 0), rate, subtype="FLOAT")
    with pytest.raises(kwfast.InputError, match=r"sides.tsv:\d+: side 'eval00-1'"):
        kwfast.run(corpus, out, QUICK)
    assert_same_scores(quick_run, out)

    metrics = kwfast.run(corpus, out, QUICK, skip_bad=True)
    assert read_table(out / "skipped.tsv").frame["side"].to_list() == ["background01-0", "dev01-0", "eval00-1"]
    empty = scores(out).filter(pl.col("gmm").is_null())
    assert (empty["llr"] == 0).all() and len(scores(out)) == len(scores(quick_run))
    assert metrics["skipped_sides"] == 3
    assert metrics["conditions"]["short"]["eval"]["skipped_trials"] == len(empty) > 0


def test_a_condition_can_override_a_setting(simulated_corpus, quick_run, tmp_path):
    kwfast.run(
        simulated_corpus, tmp_path / "both", QUICK | {"conditions": {"multi": {"systems": {"gmm": {"tau": 30}}}}}
    )
    kwfast.run(simulated_corpus, tmp_path / "changed", quick(tau=30))
    for name, like in (("short.eval", quick_run), ("multi.eval", tmp_path / "changed")):
        np.testing.assert_allclose(scores(tmp_path / "both", name)["llr"], scores(like, name)["llr"], atol=1e-3)
    assert kwfast.load(tmp_path / "both/model.multi.h5").recipe.systems["gmm"].tau == 30
    with pytest.raises(kwfast.InputError, match="did you mean 'multi'"):
        kwfast.run(simulated_corpus, tmp_path / "typo", QUICK | {"conditions": {"mutli": {}}})


def test_lazy_features_stand_in_for_audio(simulated_corpus, default_model, tmp_path):
    corpus, frontend = read_corpus(simulated_corpus), default_model.recipe.frontends["bent"]

    def lazy(entry):
        features = default_model.front_ends.utterance(entry.side).frames(frontend)
        side = kwfast.Side(features=lambda: features, words=words_of(entry.side), **entry.side.information)
        return kwfast.Entry(entry.id, side, entry.speaker, entry.set)

    kwfast.run(kwfast.Corpus(map(lazy, corpus.select()), corpus.lexicon, corpus.conditions), tmp_path)
    assert eer(simulated_corpus, tmp_path, "hmm_supervector") < 0.3
    model, wrong = kwfast.load(tmp_path / "model.h5"), kwfast.Side(features=np.zeros((300, 13)))
    with pytest.raises(kwfast.InputError, match="13 dimensions; the model takes 40"):
        model.enroll(wrong)
    frames = lazy(corpus.entries["eval00-0"]).side.read_features()
    result = model.verify(kwfast.Side(features=frames), kwfast.Side(features=frames[13:]))
    assert result.llr == 0 and "also in the enrolment" in result.warnings[0]


def test_eval_never_shapes_the_model(simulated_corpus, tmp_path):
    corpus = read_corpus(simulated_corpus)
    wide = [e if e.set == "eval" else replace(e, side=remade(e.side, rate=16_000, words=None)) for e in corpus.select()]
    assert kwfast.train(kwfast.Corpus(wide), QUICK).front_ends.rate == 16_000
    with pytest.raises(kwfast.InputError, match=r"'eval00-0'.* below the model's 16000 Hz"):
        kwfast.run(kwfast.Corpus(wide), tmp_path, QUICK)


def test_a_later_job_removes_the_earlier_ones_scores_and_no_others(simulated_corpus, quick_run, tmp_path):
    corpus, out = read_corpus(simulated_corpus), shutil.copytree(quick_run, tmp_path / "out")
    (out / "scores/mine.tsv").write_text("kept")
    del corpus.conditions["multi"]
    kwfast.run(corpus, out, quick(tau=5))
    assert sorted(path.name for path in out.glob("scores/*")) == ["mine.tsv", "short.dev.tsv", "short.eval.tsv"]
    with pytest.raises(kwfast.InputError, match="holds another model"):
        kwfast.score(kwfast.load(quick_run / "model.h5"), corpus, out)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fusions": {"llr": {"classes": ["gendr"]}}}, "did you mean 'gender'"),
        ({"frontends": {"mfcc": {"high": 7000}}}, "frontends.mfcc does not suit audio at 8000 Hz"),
        ({"background": {"cohort": 2}}, "needs a cohort of 3"),
    ],
)
def test_a_recipe_that_does_not_suit_the_corpus_is_named(simulated_corpus, change, message):
    with pytest.raises(kwfast.InputError, match=message):
        kwfast.train(simulated_corpus, QUICK | change)


def test_a_likelihood_system_needs_no_impostors(simulated_corpus, tmp_path):
    corpus = copied(simulated_corpus, tmp_path / "corpus", lambda sides: sides.with_columns(use=pl.lit("models")))
    kwfast.run(corpus, tmp_path / "out", QUICK | {"systems": {"gmm": {"units": ["gmm"], "scorer": "likelihood"}}})
    assert eer(corpus, tmp_path / "out") < 0.3


def test_outside_vectors_go_through_the_same_back_end(simulated_corpus, tmp_path):
    rng, entries = np.random.default_rng(0), read_corpus(simulated_corpus).select()
    voices = {entry.speaker: rng.normal(size=16) for entry in entries}
    vectors = {entry.id: voices[entry.speaker] + 0.1 * rng.normal(size=16) for entry in entries}
    np.savez(tmp_path / "vectors.npz", **vectors)
    (tmp_path / "recipe.toml").write_text(
        '[units.neural]\nkind = "external"\nfile = "vectors.npz"\n'
        '[systems.neural]\nunits = ["neural"]\nscorer = "cosine"'
    )
    kwfast.run(simulated_corpus, tmp_path / "file", tmp_path / "recipe.toml")
    parts = {"neural": lambda side: vectors[side.path.stem]}
    kwfast.run(simulated_corpus, tmp_path / "function", tmp_path / "recipe.toml", parts=parts)
    assert_same_scores(tmp_path / "file", tmp_path / "function")
    assert eer(simulated_corpus, tmp_path / "file") == 0
    assert b"vectors.npz" not in (tmp_path / "file/model.h5").read_bytes()


def test_tuning_mends_a_bad_setting_without_decoding_anything(simulated_corpus, tmp_path, monkeypatch):
    recipe = quick(tau=1e6, norm="none", length_norm=False, scorer="cosine", corank=35)
    kwfast.run(simulated_corpus, tmp_path, recipe)
    monkeypatch.delattr(kwfast.Side, "read_audio")
    found = kwfast.tune(simulated_corpus, tmp_path / "tuned.toml", recipe, work=tmp_path)
    assert found.after["gmm"] < found.before["gmm"]
    assert kwfast.train(simulated_corpus, tmp_path / "tuned.toml", work=tmp_path).recipe.systems == found.recipe.systems


def test_trials_without_evidence_are_counted_and_explained(simulated_corpus, quick_run, tmp_path):
    german = pl.when(side="eval00-1").then(pl.lit("deu")).otherwise("language")
    corpus = copied(simulated_corpus, tmp_path / "corpus", lambda sides: sides.with_columns(language=german))
    soundfile.write(corpus / "audio/eval01-1.wav", np.zeros(60_000), 8000)
    printed = (
        CliRunner().invoke(app, ["score", f"{quick_run}/model.h5", str(corpus), "--out", f"{tmp_path}/out"]).stdout
    )
    found, table = json.loads((tmp_path / "out/metrics.json").read_text()), scores(tmp_path / "out")
    unusable = found["conditions"]["short"]["eval"]["unusable"]
    for code, side in {"other_language": "eval00-1", "no_speech": "eval01-1"}.items():
        own = table.filter((pl.col("model") + pl.col("side")).str.contains(side))
        assert unusable[code]["trials"] == len(own) and (own["llr"] == 0).all()
        assert f"{len(own)} of {len(table)} trials in short eval have no evidence ({code})" in printed
        assert unusable[code]["advice"] in (tmp_path / "out/report.html").read_text()
