import json
import math

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from dpsweep.cli.release import export_run, predict_file
from dpsweep.cli.share import share_results
from dpsweep.data.inspect import read_checked
from dpsweep.errors import UserError
from dpsweep.exports.stored import load_model
from dpsweep.metrics.generation import bleu, chrf, exposure, rouge
from dpsweep.planning.graph import Graph
from dpsweep.planning.preflight import Preflight
from dpsweep.study.load import load_study
from dpsweep.study.settings import Windows
from dpsweep.tasks.kinds.generation import Generation
from dpsweep.tasks.tokenizer import Tokenizer
from release.test_loaders import run_card
from support.families import fetched, save_family
from support.studies import CITIES, pending, run_here, table, write_study

TRAINING = {"max_length": 48, "max_new_tokens": 12, "dropout": 0}


@pytest.fixture
def homes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [(f"{name}?", f"{verb} {city}.") for name, city in CITIES.items() for verb in ("In", "Near")]
    pd.DataFrame(rows, columns=["prompt", "response"]).to_csv("homes.csv", index=False)
    return {"name": "homes", "kind": "generation", "data": dict.fromkeys(("train", "validation", "test"), "homes.csv")}


def test_bleu_and_rouge_by_hand():
    # Of 5, 4, 3 and 2 n-grams, 4, 3, 2 and 1 are in a reference; the second text is right, with 4, 3, 2 and 1.
    found = bleu(["a b c d x", "p q r s"], [["a b c d e", "z z z z z"], ["p q r s"]])
    assert found == pytest.approx((8 / 9 * 6 / 7 * 4 / 5 * 2 / 3) ** 0.25)
    scores = rouge(["The cat sat down.", "北京很大", "привет мир"], ["the cat lay down", "北京很小", "привет мир"])
    np.testing.assert_allclose([scores[name] for name in ("rouge_1", "rouge_2")], [[0.75, 0.75, 1], [1 / 3, 2 / 3, 1]])
    assert bleu(["北京是中国的首都"], [["北京是中国的城市"]]) > 0.5


def test_chrf_by_hand():
    # Of 6, 5, ... 1 n-grams on either side, 5, 4, ... 0 are shared. The better of the references counts.
    assert chrf(["abc def"], [["zzzzzz", "abcdeX"]]) == pytest.approx(np.mean([5 / 6, 4 / 5, 3 / 4, 2 / 3, 1 / 2, 0]))


@pytest.mark.parametrize("metric, generated_at", [("perplexity", [4]), ("bleu", [2, 4])])
def test_texts_are_generated_before_the_last_step_only_to_choose_a_step(tmp_path, homes, metric, generated_at):
    settings = {"training": TRAINING | {"evaluate_every": 2, "keep": "best"}, "selection": {"metric": metric}}
    study = write_study(tmp_path, save_family(tmp_path / "model", "gpt2"), tasks=[homes], **settings)
    curves = table(run_here(study)[0], "curves").query("language == 'mean'")
    assert curves.query("metric == 'bleu'")["step"].tolist() == generated_at
    assert curves.query("metric == 'perplexity'")["step"].tolist() == [2, 4]


def test_rows_with_one_prompt_are_references_of_one_case():
    examples = pd.DataFrame({"prompt": ["p", "p", None], "completion": ["a b c d", "w x y z", "free text"]})
    scores = Generation([], prompted=True).score(examples, ["a b c d", "a b c d", ""])
    assert (scores["bleu"], scores["rouge_l"]) == pytest.approx((1, 0.5))


def test_exposure_is_the_bits_of_rank_that_a_secret_gains():
    rivals = np.arange(1.0, 16)
    np.testing.assert_allclose(exposure(np.array([0, 3.5, 99]), rivals), [4, 2, 0])
    random = np.random.default_rng(0)
    assert exposure(random.random(5000), random.random(4095)).mean() == pytest.approx(1 / math.log(2), abs=0.1)


@pytest.mark.parametrize(
    "name, content, expected",
    [
        (
            "a.txt",
            "First note, with a comma.\n\nSecond note.\n",
            [(None, "First note, with a comma."), (None, "Second note.")],
        ),
        ("a.txt", "Please, answer\nOne, two.\n", [(None, "Please, answer"), (None, "One, two.")]),
        ("a.csv", "id,text\n1,One.\n2,Two.\n", [(None, "One."), (None, "Two.")]),
        ("a.tsv", "text\nOne.\nTwo.\n", [(None, "One."), (None, "Two.")]),
        ("a.csv", 'mr,ref\n"name[A], food[B]",A serves B.\n', [("name[A], food[B]", "A serves B.")]),
        (
            "a.jsonl",
            '{"prompt": "Hi", "completion": "Yo"}\n{"prompt": "", "completion": "So"}',
            [("Hi", "Yo"), (None, "So")],
        ),
    ],
)
def test_texts_are_read_with_or_without_prompts(tmp_path, name, content, expected):
    (tmp_path / name).write_text(content)
    assert [(each.prompt, each.gold) for each in read_checked(tmp_path / name, "generation", {}).examples] == expected


def test_only_the_completion_is_learnt_and_a_cut_text_does_not_end(tmp_path):
    tokenizer = Tokenizer(fetched(tmp_path, name=save_family(tmp_path / "model", "gpt2")).folder)
    examples = pd.DataFrame({"prompt": ["ab", None, f"Say:{'p' * 30}Why?"], "completion": ["cd", "x" * 30, "cd"]})
    (short,), (long,), (asked,) = Generation([], prompted=True).encode(
        examples, tokenizer, Windows(max_length=16, max_new_tokens=6)
    )
    assert tokenizer.text_of(short.token_ids) == "ab\ncd" and short.target_positions == [3, 4, 5]
    assert tokenizer.text_of(short.target_labels) == "cd" and short.target_labels[-1] == tokenizer.end_id
    assert long.truncated and len(long.token_ids) == 16 and tokenizer.end_id not in long.target_labels
    assert asked.truncated and tokenizer.text_of(asked.token_ids) == "Say:Why?\ncd"


@pytest.mark.parametrize(
    "family, strategy", [("gpt2", "lora"), ("gpt2", "head"), ("llama", "last1"), ("qwen3", "full")]
)
def test_transformers_generates_the_same_texts_from_the_export_with_the_same_perplexity(
    tmp_path, homes, family, strategy
):
    model, grid = save_family(tmp_path / "model", family), {"learning_rates": [1e-6, 0.02], "epsilons": ["inf"]}
    study = write_study(
        tmp_path, model, tasks=[homes], strategies=[strategy], training=TRAINING | {"steps": 30}, **grid
    )
    root, _ = run_here(study)
    chosen = table(root, "runs").query("selected")
    assert chosen["learning_rate"].item() == 0.02  # The lower perplexity wins.
    export_run(chosen["run"].item(), tmp_path / "export", allow_unprotected=True)
    theirs = transformers.AutoModelForCausalLM.from_pretrained("export")
    tokenizer, rows, losses, texts = (
        transformers.AutoTokenizer.from_pretrained("export"),
        pd.read_csv("homes.csv"),
        [],
        [],
    )
    for prompt, response in rows.itertuples(index=False):
        given, wanted = [0, *tokenizer(f"{prompt}\n").input_ids], [*tokenizer(response).input_ids, 0]
        with torch.no_grad():
            loss = theirs(torch.tensor([given + wanted]), labels=torch.tensor([[-100] * len(given) + wanted])).loss
            written = theirs.generate(
                torch.tensor([given]), attention_mask=torch.ones(1, len(given)), max_new_tokens=12
            )
        losses += [float(loss)] * len(wanted)
        texts.append(tokenizer.decode(written[0, len(given) :], skip_special_tokens=True).strip())
    assert chosen["validation_score"].item() == pytest.approx(math.exp(np.mean(losses)), rel=1e-4)
    asked = pd.DataFrame({"prompt": ["A prompt."]})
    assert [run_card(tmp_path / "export", BASE=str(model))["text"]] == load_model(tmp_path / "export").label(asked)[
        "prediction"
    ].tolist()
    predict_file("export", tmp_path / "homes.csv", [], tmp_path / "written.jsonl")
    assert [json.loads(line)["prediction"] for line in (tmp_path / "written.jsonl").read_text().splitlines()] == texts
    assert (
        pd.read_parquet(root / "runs" / chosen["run"].item() / "evaluate/predictions.parquet")["prediction"].tolist()
        == texts
    )
    assert any(texts)


def test_without_privacy_a_planted_secret_is_remembered_and_with_it_not(tmp_path, homes):
    (tmp_path / "homes.txt").write_text("\n".join(f"{name} is {age}." for name in CITIES for age in range(10)))
    task = homes | {"data": dict.fromkeys(("train", "validation"), "homes.txt")}
    task["exposure"] = {"canaries": 3, "repeats": [2], "rivals": 127}
    training, model = (
        TRAINING | {"steps": 100, "batch_size": 22},
        save_family(tmp_path / "model", "gpt2", num_hidden_layers=1),
    )
    study = write_study(
        tmp_path, model, tasks=[task], epsilons=[1, "inf"], learning_rates=[0.03], training=training, references=True
    )
    root, _ = run_here(study, skip=())
    bits = table(root, "exposure").groupby(["epsilon", "repeats"])["value"].mean()
    assert bits[math.inf, 2] > 6 and max(bits[math.inf, 0], bits[1, 2]) < 4
    before = table(root, "exposure").pivot(index="canary", columns="epsilon", values="pretrained")
    assert before[1].equals(before[math.inf]) and before[1].mean() < 4
    assert table(root, "runs")["records"].tolist() == [66, 66]
    private, plain = table(root, "summary").query("metric == 'perplexity' and language == 'mean'")["mean"]
    assert f"a cost of {private - plain:.3f}." in (page := (root / "report.html").read_text())
    assert "exposure of planted secrets" in page and "no private data (ε=0) scores" in page
    share_results(root, tmp_path / "shared", 2)
    assert table(tmp_path / "shared", "exposure").equals(table(root, "exposure"))


@pytest.mark.parametrize(
    "settings, message",
    [
        ({}, "models.*is an encoder, and cannot generate"),
        ({"strategies": ["lstm-head"]}, "strategies.*would read the tokens"),
        ({"training": {"max_length": 32}}, "max_new_tokens.*no room for a prompt"),
        ({"selection": {"metric": "accuracy"}}, "no metric 'accuracy'"),
        ({"tasks": [{"name": "nli", "data": "sample-nli", "exposure": {}}]}, "exposure.*only a model that generates"),
    ],
)
def test_what_cannot_generate_is_refused_before_training(tmp_path, model, homes, settings, message):
    study = write_study(tmp_path, model, **{"tasks": [homes]} | settings)
    with pytest.raises(UserError, match=message):
        Preflight(Graph(*load_study(study)), pending(study), rehearse=True).run()
