import pytest
from sklearn.metrics import adjusted_rand_score

from scorelab import data, subscores
from scorelab.examples import subscore_stand_in
from scorelab.shipped import shipped
from scorelab.subscores.sample.pool import COMMON_ITEMS


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand_in")
    subscore_stand_in.write(folder, seed=3)
    text = shipped("data", "studies", "subscores_simulated.yml").read_text()
    (folder / "study.yml").write_text(text.replace("example: subscore_stand_in", ""))
    settings = data.load_study(folder / "study.yml")
    responses = data.read_responses(settings)
    return responses, subscores.choose_data_sets(responses, settings.pool_size, settings.forms)


def test_the_design_is_the_papers(study):
    responses, sets = study
    assert (len(responses.forms), len(responses.items)) == (164, 954)
    assert responses.items["type"].nunique() == 20
    sizes = data.published("subscores_table2")[["n", "items"]].to_numpy().tolist()
    assert [[d.n, len(d.items)] for d in sets.every.values()] == sizes
    common = (
        data.published("subscores_table3")
        .set_index("data_set")
        .rename(columns={"100 items": "pool"})
    )
    for row in sets.tables()[COMMON_ITEMS].itertuples():
        assert row.items == common.loc[row.data_set, row.other_data_set]
    for _, row in data.published("subscores_table4").iterrows():
        counts = sets[row["form"]].background["first_language"].value_counts()
        assert all(counts[group] == row[group] for group in ("ENG", "URD", "ASN"))


def test_the_true_skills_are_found(study):
    pool = study[1]["pool"]
    solution = subscores.factor(subscores.correlation_matrix(pool).matrix, 5)
    truth = subscore_stand_in.true_skills(pool.items)
    assert adjusted_rand_score(subscores.grow_tree(solution).codes, truth) > 0.95
