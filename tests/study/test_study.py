import math

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dpsweep.errors import UserError
from dpsweep.planning.graph import Graph
from dpsweep.study.load import load_study, workflow_root
from dpsweep.study.model import Data, Shares, Study
from dpsweep.study.names import slug

STUDY = """\
name: study
tasks:
  - name: pos
    data: sample-pos
models: [some/model]
strategies: [head]
epsilons: [1, inf]
learning_rates: [1e-4]
"""


@pytest.fixture
def graph(tmp_path):
    def graph(text, encoding="utf-8"):
        (tmp_path / "study.yaml").write_text(text, encoding=encoding)
        return Graph(*load_study(tmp_path / "study.yaml"))

    return graph


def test_values_mean_what_a_person_means(graph, tmp_path):
    (tmp_path / "no.conllu").write_text("1\tHei\t_\tINTJ\t_\t_\t_\t_\t_\t_\n")
    files = "kind: tagging\n    labels: [007, no, 1.0]\n    data: {train: {no: no.conllu}, validation: no.conllu}"
    study = graph(
        STUDY.replace("data: sample-pos", files) + "privacy: {delta: 1e-4/7000}\nfairness: no\nseeds: 3"
    ).study
    assert (study.epsilons, study.learning_rates, study.seeds) == ([1, math.inf], [0.0001], [3])
    assert (study.privacy.delta, study.fairness) == (1e-4 / 7000, False)
    assert study.tasks[0].data.train == {"no": tmp_path / "no.conllu"}
    assert study.tasks[0].labels == ["007", "no", "1.0"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_as_editors_save_them(graph, encoding):
    assert graph(STUDY.replace("name: study", "name: café").replace("\n", "\r\n"), encoding).study.name == "café"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epsilons", "epsilon", r"study.yaml:7: epsilon: unknown key. Did you mean 'epsilons'\?"),
        ("", "training: {batchsize: 8}", r":9: training.batchsize: unknown key. Did you mean 'batch_size'"),
        ("[head]", "[haed]", r":6: strategies\[0\]: 'haed' is no strategy. Did you mean 'head'"),
        ("[head]", "[last0]", "is no strategy"),
        ("[1, inf]", "[0, inf]", r":7: epsilons\[0\]: should be greater than 0"),
        ("[1, inf]", "[nan]", "greater than 0"),
        ("[1, inf]", "[1, 1.0]", "listed twice"),
        ("[1, inf]", "0,5", "not a number. Use a decimal point"),
        ("[1e-4]", "[inf]", "finite"),
        ("[1e-4]", "[]", "is empty"),
        ("learning_rates: [1e-4]", "", "learning_rates: missing"),
        ("", "privacy: {delta: 1}", "privacy.delta: should be less than 1"),
        ("", "privacy: {accountant: rpd}", "Did you mean 'rdp'"),
        ("", "privacy: {unit: group}", "names no group column"),
        ("", "privacy:", "privacy: has no value"),
        ("", "training: {batch_size: 1.5}", "training.batch_size: should be a valid integer"),
        ("", "epsilons: [2]", ":9: epsilons: given twice"),
        ("", "selection: {tune_at: 3}", "not among the epsilons"),
        ("", "selection: {tune_seeds: 0}", "selection.tune_seeds: should be greater"),
        ("", "selection: {tune_seeds: 1, policy: top_runs}", "selection.tune_seeds: 'top_runs' ranks every"),
        ("", "variants: {long: {max_length: 9}}", "variants.long.max_length: variants share one encoding"),
        ("", "compression: {layers: [0]}", "compression.corpora: missing"),
        ("", "compression: {corpora: [tatoba]}", "Did you mean 'tatoeba'"),
        ("", "version: 2", "Upgrade"),
        ("", f"seeds: {list(range(400))}\nvariants: { {f'v{i}': {} for i in range(400)} }", "over 100,000 runs"),
        ("sample-pos", "sample-poss", r":4: tasks\[0\].data: .* Did you mean 'sample-pos'"),
        ("sample-pos", "sample-pos\n    languages: {train: [enn]}", r":5: .*Did you mean 'en'"),
        ("sample-pos", "squad2\n    training: {stride: 60}", r"tasks\[0\].training.stride: windows overlap by 60"),
        (
            "sample-pos",
            "{train: stdy.yaml, validation: study.yaml}",
            r"data.train: .*not exist. Did you mean 'study.yaml'",
        ),
        ("sample-pos", "{train: study.yaml}", "data.validation: missing"),
        ("sample-pos", "{test: study.yaml}", "data.train: missing"),
        ("sample-pos", "{file: study.yaml, test: study.yaml}", "data.test: 'file' already gives every split"),
        ("sample-pos", "{file: study.yaml, revision: main}", "data.revision: only a 'hub'"),
        ("sample-pos", "{file: study.yaml, split: {test: 0.7, set_aside: 0.2}}", "leave nothing to train on"),
        ("sample-pos", "{file: study.yaml, split: {validation: 0}}", "split.validation: should be greater than 0"),
        ("sample-pos", "{file: study.yaml, split: {test: 20}}", "split.test: should be less than 1"),
        ("sample-pos", "{file: study.yaml, split: {train_on: set_aside}}", "split.set_aside: missing"),
        ("sample-pos", "{train: study.yaml, test: study.yaml, split: {test: 0.1}}", "whose data is named"),
        ("sample-pos", "{catalog: imdb, split: {seed: 1}}", "comes with its splits"),
        ("sample-pos", "{hub: ../imdb}", "Write it as owner/name"),
        ("sample-pos", "{hub: a/b, hub_splits: {validation: dev, test: dev}}", "names one split twice"),
        ("sample-pos", f"sample-pos\n    labels: {list(range(5001))}", "the limit is 5,000"),
        ("sample-pos", "{train: study.yaml, validation: study.yaml}", "kind: missing"),
        ("some/model", "./model", "does not exist"),
        ("some/model", "a/model, b/model", "Give one a 'label'"),
        ("some/model", "{name: bilstm, strategies: [head]}", "takes 'full'"),
        ("    data", "\tdata", ":4: not valid YAML.*spaces"),
        ("", "loop: &loop [*loop]", "alias contains itself"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_are_refused_with_the_place_and_the_fix(graph, old, new, message):
    with pytest.raises(UserError, match=message):
        graph(STUDY.replace(old, new) if old else STUDY + new)


def test_a_model_outranks_a_task_which_outranks_the_study(graph):
    text = STUDY.replace(
        "sample-pos", "sample-pos\n    learning_rates: [0.5]\n    training: {epochs: 3, batch_size: 4}"
    )
    text = text.replace("some/model", "{name: m, training: {batch_size: 2}}")
    built = graph(text + "non_private_learning_rates: [0.1]\ntraining: {steps: 9, batch_size: 8, clip_norm: 5}")
    training = built.cells[0].setup.settings.training
    assert (training.epochs, training.steps, training.batch_size, training.clip_norm) == (3, None, 2, 5)
    assert {run.learning_rate for cell in built.cells for run in cell.runs} == {0.5}


def test_the_defaults_are_the_safe_ones(graph):
    privacy = graph(STUDY).study.privacy
    assert (privacy.randomness, privacy.accountant) == ("secret", "prv")


def test_tuned_cells_have_a_run_per_seed_and_the_others_the_whole_grid(graph):
    text = STUDY.replace("[1, inf]", "[1, 2, inf]").replace("[1e-4]", "[1e-4, 1e-3]")
    cells = graph(text + "seeds: [1, 2]\nselection: {tune_at: 1}\nvariants: {a: {}, b: {epochs: 1}}").cells
    assert [(len(cell.runs), cell.tuned_by) for cell in cells] == [(8, None), (2, "pos_model_head_eps1"), (8, None)]


@pytest.mark.parametrize(
    ("rates", "tune_seeds", "trials", "tuned"),
    [
        ("[1e-4, 1e-3]", 1, [7, 7], [2, 5]),
        ("[1e-4, 1e-3]", 2, [2, 7, 2, 7], [5]),
        ("[1e-4, 1e-3]", 9, [2, 5, 7, 2, 5, 7], []),
        ("[1e-4]", 1, [2, 5, 7], []),
    ],
)
def test_the_first_seeds_try_every_rate_where_there_is_a_choice(graph, rates, tune_seeds, trials, tuned):
    text = STUDY.replace("[1e-4]", rates) + f"seeds: [7, 2, 5]\nselection: {{tune_seeds: {tune_seeds}}}"
    for cell in graph(text).cells:
        assert [run.seed for run in cell.trials] == trials
        assert [run.seed for run in cell.runs if run.tuned] == tuned


def test_shipped_studies():
    graphs = [Graph(*load_study(file)) for file in (workflow_root() / "config").glob("*/*.yaml")]
    assert {graph.study.name: sum(len(cell.runs) for cell in graph.cells) for graph in graphs} == {
        "banking77": 9,
        "banking77-recipes": 144,
        "demo": 11,
        "e2e": 3,
        "e2e-recipe": 1,
        "ewt": 8,
        "ner-errors": 6,
        "pud": 6,
        "pud-aligned": 4,
        "pud-seed3": 3,
        "rust2023": 198,
        "rust2023-cell": 1,
        "rust2023-mbert": 264,
        "senge2022": 3725,
        "senge2022-bilstm": 8,
        "senge2022-cpu": 54,
        "senge2022-dropout": 12,
        "senge2022-imdb": 20,
        "senge2022-squad": 29,
        "senge2022-strategies": 120,
        "senge2022-tuned": 36,
        "strategy-rates": 11,
        "tatoeba": 1,
        "tatoeba-mbert": 1,
        "two-strategies": 36,
        "verdict-batch32": 84,
        "verdict-tuned": 114,
        "xnli": 15,
        "xnli-layer8": 9,
    }


def test_every_key_is_in_the_reference():
    pages = ("reference/study.md", "guides/data.md")  # The second explains the keys of a file's layout.
    schema, reference = (
        Study.model_json_schema(),
        "".join((workflow_root() / "docs" / page).read_text() for page in pages),
    )
    keys = {key for section in [schema, *schema["$defs"].values()] for key in section.get("properties", ())}
    assert {key for key in keys if f"`{key}`" not in reference} == set()


@settings(derandomize=True)
@given(st.text(), st.text())
def test_slugs_are_safe_and_distinct(one, other):
    assert slug(one)[0].isalnum()
    assert set(slug(one).lower()) <= set("abcdefghijklmnopqrstuvwxyz0123456789_.-")
    assert (slug(one) == slug(other)) == (one == other)


KEYS = st.sampled_from([*Study.model_fields, "data", "train", "languages", "corpora", "corpus", "steps", "delta", "<<"])
SCALARS = (
    st.none() | st.floats() | st.integers() | st.text(max_size=8) | st.sampled_from(["pud", "full", "bilstm", "."])
)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3))


SHARES = st.dictionaries(
    st.sampled_from(list(Shares.model_fields)), st.sampled_from([0, 0.1, 0.5, 1, "set_aside", None]), max_size=3
)
DATA = st.dictionaries(
    st.sampled_from(list(Data.model_fields)),
    st.sampled_from(["study.yaml", "a/b", "imdb", {"en": "study.yaml"}]) | SHARES | SCALARS,
    max_size=3,
)


@settings(derandomize=True, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck))
@given(st.sampled_from([{}, {"file": "study.yaml"}, {"train": "study.yaml"}, {"hub": "a/b"}]), DATA)
def test_any_data_section_gives_train_and_validation_or_a_clear_error(graph, origin, data):
    study = yaml.safe_load(STUDY)
    study["tasks"][0] |= {"kind": "classification", "data": origin | data}
    try:
        assert {"train", "validation"} <= graph(yaml.safe_dump(study)).setups[0].data.keys()
    except UserError as error:
        assert "study.yaml" in str(error)


@settings(derandomize=True, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck))
@given(st.integers(0, len(STUDY)), st.integers(0, 5), st.binary(max_size=4) | st.text("&*!<[{:-'\n\t", max_size=4))
def test_a_damaged_study_file_gives_jobs_or_a_clear_error(tmp_path, start, length, damage):
    damage = damage.encode() if isinstance(damage, str) else damage
    (tmp_path / "study.yaml").write_bytes(STUDY[:start].encode() + damage + STUDY[start + length :].encode())
    try:
        assert Graph(*load_study(tmp_path / "study.yaml")).jobs
    except UserError as error:
        assert "study.yaml" in str(error)


@settings(derandomize=True, deadline=None, max_examples=200, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(KEYS, VALUES, max_size=1), st.dictionaries(KEYS, VALUES, max_size=1), st.just("") | st.text())
def test_any_study_file_gives_jobs_or_a_clear_error(graph, top, task, tail):
    study = yaml.safe_load(STUDY)
    study["tasks"][0] |= task
    try:
        assert graph(yaml.safe_dump(study | top) + tail).jobs
    except UserError as error:
        assert "study.yaml" in str(error)
