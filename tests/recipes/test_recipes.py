import msgspec
import pytest

from kwfast.errors import InputError
from kwfast.recipes.files import SHIPPED, load_recipe


@pytest.mark.parametrize("name", SHIPPED)
def test_a_written_recipe_reads_back_the_same(name, tmp_path):
    (tmp_path / "copy.toml").write_bytes(msgspec.toml.encode(load_recipe(name)))
    assert load_recipe(tmp_path / "copy.toml") == load_recipe(name)


def test_the_papers_keywords_are_all_there():
    counts = {name: len(units.keywords) for name, units in load_recipe("icsi2008").units.items()}
    assert counts == {"keywords": 16, "keywords_unfiltered": 16, "ngrams": 52, "gmm": 0}


def test_a_recipe_changes_and_removes_parts_of_another():
    recipe = load_recipe({"extends": "default", "systems": {"hmm_supervector": {"tau": 9}, "gmm_supervector": False}})
    assert list(recipe.systems) == ["hmm_supervector"]
    assert (recipe.systems["hmm_supervector"].tau, recipe.systems["hmm_supervector"].norm) == (9, "t")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("systems.gmm_ubm.tua = 3", "'systems.gmm_ubm.tua'; did you mean 'tau'"),
        ("systems.gmm_ubm.tau = -1", "systems.gmm_ubm.tau cannot be -1"),
        ("systems.gmm_ubm.tau = nan", "systems.gmm_ubm.tau cannot be nan"),
        ("systems.gmm_ubm.scorer = 'likelyhood'", "did you mean 'likelihood'"),
        ("systems.gmm_ubm.units = ['gnm']", "did you mean 'gmm'"),
        ("systems.gmm_ubm.kernel = 'rbf'", "has a kernel"),
        ("systems.llr.units = ['gmm']", "use that name"),
        ("frontends.filtered.cepstra = 40", "28 filters give 28 at most"),
        ("fusions.llr.systems = ['gmm_umb']", "did you mean 'gmm_ubm'"),
        ("conditions.long.units.gmm.gaussians = 0", "conditions.long: units.gmm.gaussians cannot be 0"),
        ("tau = ", "line 2"),
    ],
)
def test_a_mistake_is_named(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(f"extends = 'icsi2008'\n{text}\n")
    with pytest.raises(InputError, match=f"mine.toml: .*{message}"):
        load_recipe(tmp_path / "mine.toml")


def test_an_unknown_recipe_suggests_the_nearest():
    with pytest.raises(InputError, match="did you mean 'icsi2008'"):
        load_recipe("icsi08")
