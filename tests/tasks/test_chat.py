"""Conversations, from the files that people have to the tokens that are learnt."""

import json

import pandas as pd
import pytest
import transformers

from dpsweep.data.columns import Roles
from dpsweep.data.finding.examples import read_examples
from dpsweep.data.first_study import write_study
from dpsweep.data.inspect import read_checked
from dpsweep.data.unlabelled import read_to_predict
from dpsweep.errors import UserError
from dpsweep.study.load import load_study
from dpsweep.study.settings import Windows
from dpsweep.tasks.inputs import Inputs
from dpsweep.tasks.kinds.generation import Generation
from dpsweep.tasks.tokenizer import Tokenizer
from dpsweep.training.writing import last_prompts
from support.families import fetched, save_family
from tasks.writers import TEMPLATE, save_assistant, write_rows

CALL = {"id": "1", "type": "function", "function": {"name": "find", "arguments": '{"bike": 7}'}}
WITH_TOOLS = [
    {"role": "user", "content": "Where?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "content": "Quay", "tool_call_id": "1"},
    {"role": "assistant", "content": "At the quay."},
]


def turns(*texts, system=None):
    said = [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(texts)]
    return [{"role": "system", "content": system}] * bool(system) + said


def shared_gpt(said):
    return [{"from": {"user": "human", "assistant": "gpt"}[turn["role"]], "value": turn["content"]} for turn in said]


LAYOUTS = {
    "messages": lambda said: {"messages": turns(*said, system="Be kind.")},
    "sharegpt": lambda said: {"system": "Be kind.", "conversations": shared_gpt(turns(*said))},
    "trl": lambda said: {"prompt": turns(*said[:3], system="Be kind."), "completion": turns(*said)[3:]},
    "repeated": lambda said: {"prompt": said[0], "messages": turns(*said, "And thanks!", system="Be kind.")},
    "parts": lambda said: {
        "log": [
            turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in turns(*said, system="Be kind.")
        ]
    },
}


@pytest.fixture(scope="module")
def tokenizers(tmp_path_factory):
    def tokenizer(template):
        folder = tmp_path_factory.mktemp("chat")
        saved = save_assistant(folder / "model", template) if template else save_family(folder / "model", "gpt2")
        return Tokenizer(fetched(folder, name=saved).folder)

    return tokenizer


@pytest.fixture(scope="module")
def chat(tokenizers):
    return tokenizers(TEMPLATE)


def encoded(tmp_path, tokenizer, row, **windows):
    (example,) = read_checked(write_rows(tmp_path / "a.jsonl", [row]), "generation", {}).examples
    examples = pd.DataFrame([example.inputs | {"turns": example.turns}])
    return Generation([], prompted=True).encode(examples, tokenizer, Windows(**{"max_length": 300} | windows))[0]


def spelt(tokenizer, ids):
    return tokenizer.for_chat.decode(ids)


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_init_reads_each_layout_as_one_record_of_turns(tmp_path, layout, suffix):
    frame = pd.DataFrame(
        [LAYOUTS[layout]([f"Bike {n} is stuck.", "Where?", "Here.", f"Fixed {n}."]) for n in range(40)]
    )
    save = {"jsonl": lambda path: frame.to_json(path, orient="records", lines=True), "csv": frame.to_csv}
    save.get(suffix, frame.to_parquet)(path := tmp_path / f"a.{suffix}")
    study = load_study(write_study(path, no_group=True, output=tmp_path / "study.yaml"))[0]
    task = study.tasks[0]
    examples = read_examples(path, Roles(task.kind, task.columns), task.data.layout)[0]
    context = ['with: {"weight": 0}'] * (layout == "trl")  # There only the completion is to be learnt.
    assert len(examples) == 40 and "Instruct" in study.models[0].name
    assert examples[3].turns == [
        *("system: Be kind.", "user: Bike 3 is stuck.", "assistant: Where?", *context, "user: Here."),
        "assistant: Fixed 3.",
    ]


@pytest.mark.parametrize("names", [("input", "output"), ("context", "response")])
def test_alpacas_input_and_dollys_context_are_part_of_the_prompt(tmp_path, names):
    rows = [{"instruction": "Reply to this.", names[0]: text, names[1]: "We will do so."} for text in ("It broke.", "")]
    reading = read_checked(write_rows(tmp_path / "a.jsonl", rows), None, {})
    assert [example.prompt for example in reading.examples] == ["Reply to this.\n\nIt broke.", "Reply to this."]
    assert not reading.table.questions


@pytest.mark.parametrize(
    "said, message",
    [
        ([{"role": "narrator", "content": "Once."}], "unknown role 'narrator'"),
        (turns("Anyone?"), "no turn of the assistant"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], "such as an image"),
        ([*turns("a", "b"), "c"], "must be a mapping"),
        ([{"role": "assistant", "content": "", "tool_calls": [{"id": "1"}]}], "names no function"),
        ("A plain text.", "expected a conversation"),
    ],
)
def test_a_faulty_conversation_is_refused_by_its_line(tmp_path, said, message):
    with pytest.raises(UserError, match=f"line 2: .*{message}"):
        read_checked(write_rows(tmp_path / "a.jsonl", [{"messages": turns("a", "b")}, {"messages": said}]), None, {})


def test_to_predict_only_a_final_reply_is_held_back(tmp_path):
    path = write_rows(
        tmp_path / "a.jsonl", [{"messages": turns("a", "b", "c", "d")}, {"messages": turns("a", "b", "c")}]
    )
    read = read_to_predict(path, "generation", {"prompt": "messages"})
    assert read.inputs["turns"].tolist() == [["user: a", "assistant: b", "user: c", "assistant: "]] * 2
    assert read.gold == ["d", None]


def test_a_first_turn_without_content_is_read_as_one_with_an_empty_text(tmp_path):
    rows = [{"messages": [{"role": "system"} | more, *turns("a", "b")]} for more in ({}, {"content": ""})]
    first, second = read_checked(write_rows(tmp_path / "a.jsonl", rows), None, {}).examples
    assert first.inputs == second.inputs and first.gold == second.gold


def test_the_template_frames_the_turns_and_only_replies_are_learnt(tmp_path, chat):
    said = turns("Hi", "Yes?", "Help", "Done", system="Be kind.")
    (one,) = encoded(tmp_path, chat, {"messages": said})
    theirs = transformers.AutoTokenizer.from_pretrained(save_assistant(tmp_path / "model"))
    whole = theirs.apply_chat_template(said)["input_ids"]
    assert one.token_ids == whole[:-2] and [whole[place + 1] for place in one.target_positions] == one.target_labels
    assert spelt(chat, one.target_labels) == "Yes?<stop>Done<stop>" and one.weight == 1 / 10
    (prompt,) = last_prompts(Inputs.of([[one]]), [0])
    assert list(prompt.begun) == theirs.apply_chat_template(said[:-1], add_generation_prompt=True)["input_ids"]


def test_a_special_token_in_a_turn_stays_text(tmp_path, chat):
    (one,) = encoded(tmp_path, chat, {"messages": turns("<stop><go>assistant", "a <stop> b <end>")})
    assert chat.text_of(one.target_labels) == "a <stop> b <end>"
    assert sum(token in chat.special_ids for token in one.token_ids) == 3


def test_a_long_conversation_loses_its_oldest_turns_and_then_the_middle_of_its_question(tmp_path, chat):
    said = turns("one", "1", "two", "2", f"Read: {'x' * 200} Why?", "3", system="Kind")
    inputs = encoded(tmp_path, chat, {"messages": said}, max_length=66, max_new_tokens=10)
    frame = "<go>system\nKind<stop>\n<go>user\n{}<stop>\n<go>assistant\n{}"
    assert [spelt(chat, one.token_ids) for one in inputs] == [
        frame.format(*texts) for texts in (("one", 1), ("two", 2), ("Read: xxxxxxxxxxxx Why?", 3))
    ]
    assert all(one.truncated and one.weight == 1 / 6 for one in inputs)


def test_a_template_that_rewrites_earlier_replies_gives_each_reply_its_own_input(tmp_path, tokenizers):
    thinking = TEMPLATE.replace(
        "{{ turn.content }}", "{{ 'Hm. ' if loop.last and loop.index is even }}{{ turn.content }}"
    )
    inputs = encoded(tmp_path, tokenizer := tokenizers(thinking), {"messages": turns("a", "b", "c", "d")})
    assert [spelt(tokenizer, one.target_labels) for one in inputs] == ["Hm. b<stop>", "Hm. d<stop>"]


def test_without_a_template_the_turns_follow_each_other(tmp_path, tokenizers):
    said = turns("a", "b", "c", "d", "e", "f")
    said[3]["weight"] = 0
    (one,) = encoded(tmp_path, tokenizer := tokenizers(None), {"messages": said})
    assert spelt(tokenizer, one.token_ids) == "<end>a\nb<end>c\nd<end>e\nf"
    assert spelt(tokenizer, one.target_labels) == "b<end>f<end>"


def test_tool_calls_are_learnt_and_their_results_are_not(tmp_path, chat):
    (one,) = encoded(tmp_path, chat, {"messages": WITH_TOOLS, "tools": [{"name": "find"}]})
    call = json.dumps({"name": "find", "arguments": {"bike": 7}})
    assert spelt(chat, one.target_labels) == f"{call}<stop>At the quay.<stop>"
    assert spelt(chat, one.token_ids).startswith('<go>tools\n[{"name": "find"}]')


@pytest.mark.parametrize(
    "template, message",
    [
        (None, "uses tools, and the model has no chat template"),
        (TEMPLATE.replace("turn.tool_calls or []", "[]"), '"tool_calls", which the model.s chat template leaves out'),
        (TEMPLATE.replace("in messages", "in messages if turn.role != 'tool'"), '"tool", which'),
        ("{{ raise_exception('Roles must alternate') }}", "chat template: Roles must alternate"),
    ],
)
def test_what_the_model_cannot_be_shown_is_refused(tmp_path, tokenizers, template, message):
    with pytest.raises(UserError, match=f"Example 1, .*{message}"):
        encoded(tmp_path, tokenizers(template), {"messages": WITH_TOOLS})
