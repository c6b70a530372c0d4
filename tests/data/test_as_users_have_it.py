"""Layouts that people's tools write, in each container, from `init` to the examples that its study gives."""

import itertools
import json
import re
import shlex

import numpy as np
import openpyxl
import pandas as pd
import pytest
from typer.testing import CliRunner

from dpsweep.cli.main import app
from dpsweep.data.columns import Roles
from dpsweep.data.finding.examples import read_examples
from dpsweep.data.first_study import write_study
from dpsweep.data.sources.splits import Source, identity
from dpsweep.data.values import BadValue, nested
from dpsweep.errors import UserError
from dpsweep.study.load import load_study

NAMES = ["app", "billing", "brakes", "dock"]
SETS = [list(names) for size in (1, 2, 3) for names in itertools.combinations(NAMES, size)] * 3
TEXTS = [f"The rider wrote to us on day {number}." for number in range(len(SETS))]
ONE = [names[-1] for names in SETS]
SAVE = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.fixture
def saved(tmp_path):
    def saved(suffix="csv", **columns):
        SAVE[suffix](pd.DataFrame(columns), path := tmp_path / f"a.{suffix}")
        return path

    return saved


def init(path, *options):
    """The kind, and the examples as the study reads them."""
    study = path.with_name("study.yaml")
    study.unlink(missing_ok=True)
    person = [] if "--group" in options else ["--no-group"]
    CliRunner().invoke(app, ["init", str(path), *person, "--output", str(study), *options], catch_exceptions=False)
    task = load_study(study)[0].tasks[0]
    roles = Roles(task.kind, task.columns, labels=tuple(task.labels or ()))
    return task.kind, read_examples(path, roles, task.data.layout)[0]


def gold(path, *options):
    kind, examples = init(path, *options)
    return kind, [example.gold for example in examples]


def joined(mark, around="{}"):
    return {"label": [around.format(mark.join(names[::-1])) for names in SETS]}


SEVERAL = {
    "hash": joined("#"),
    "line breaks": joined("\n"),
    "brackets": joined(", ", "[{}]"),
    "postgres": joined(",", "{{{}}}"),
    "r": joined('", "', 'c("{}")'),
    "tuple": {"label": [str(tuple(names)) for names in SETS]},
    "array": {"label": [repr(np.array(names)) for names in SETS]},
    "choices": {"label": [json.dumps({"choices": names}) if names[1:] else names[0] for names in SETS]},
    "cats": {"cats": [str({name: float(name in names) for name in NAMES}) for names in SETS]},
    "numbered": {
        key: [[*names, None, None][n] for names in SETS] for n, key in enumerate(["Topic", "Topic 2", "topic_3"])
    },
    "flags": {"id": range(len(SETS))} | {name: [int(name in names) for names in SETS] for name in NAMES},
    "ticks": {name: ["x" if name in names else None for names in SETS] for name in NAMES},
    "options": {name: [name if name in names else None for names in SETS] for name in NAMES},
    "angles": joined("><", "<{}>"),
    "single quotes": joined("', '", "'{}'"),
    "booleans": {name: [name in names for names in SETS] for name in NAMES},
}


@pytest.mark.parametrize("layout", SEVERAL)
def test_several_labels_are_recognised_in_every_container(layout, saved):
    for suffix in SAVE if layout in ("hash", "array", "numbered", "flags", "ticks", "booleans") else ("csv", "jsonl"):
        assert gold(saved(suffix, text=TEXTS, **SEVERAL[layout])) == ("multilabel", SETS), suffix


def test_a_stray_cell_among_flags_is_refused_and_loses_no_label(saved):
    with pytest.raises(UserError, match="line 2: expected 1 or 0 under 'dock', found 'maybe'"):
        init(saved(text=TEXTS, **SEVERAL["flags"] | {"dock": ["maybe", *SEVERAL["flags"]["dock"][1:]]}))


def test_an_array_of_class_numbers(saved):
    numbers = [[NAMES.index(name) * 5 for name in names] for names in SETS]
    found = gold(saved(text=TEXTS, labels=[str(np.array(row)) for row in numbers]))
    assert found == ("multilabel", [sorted(map(str, row)) for row in numbers])


@pytest.mark.parametrize("mark", [", ", ",", ";"])
def test_an_option_that_holds_a_comma_stays_whole(mark, saved):
    sets = [[name.replace("brakes", "brakes, lights and bells") for name in names] for names in SETS]
    assert gold(saved(text=TEXTS, label=list(map(mark.join, sets)))) == ("multilabel", sets)


@pytest.mark.parametrize(
    "classes",
    [
        ["good", "very good", "bad", "very bad"],
        ["Yes, often", "Yes, rarely", "No"],
        ["card/lost", "card/late", "fee/late"],
        ["C#", "C++", "C"],
    ],
)
def test_names_of_classes_that_only_look_joined(classes, saved):
    labels = [classes[number % len(classes)] for number in range(len(TEXTS))]
    assert gold(saved(text=TEXTS, queue=labels)) == ("classification", labels)


ROW_PER_LABEL = pd.DataFrame({"text": TEXTS, "label": SETS}).explode("label")
SECOND = [names[0] if names[1:] else None for names in SETS]
REPLIES = [f"We will look into it on day {number}." for number in range(len(TEXTS))]
TURNS = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Good day."}]
# For each file: its columns, what is asked, and the gold values under each answer that the message offers.
ASKED = {
    "spaces": ({"text": TEXTS} | joined(" "), "with spaces between", [SETS, joined(" ")["label"]]),
    "rows": (dict(ROW_PER_LABEL), "the same text", [SETS, list(ROW_PER_LABEL["label"])]),
    "further": (
        {"text": TEXTS, "label": ONE, "also": SECOND},
        "does 'also' hold further labels",
        [[sorted({names[0], names[-1]}) for names in SETS], ONE],
    ),
    "n/a": ({"text": TEXTS, "label": ["n/a", *ONE[1:]]}, "mean no label", [ONE[1:], ["n/a", *ONE[1:]]]),
    "case": ({"text": TEXTS, "label": ["App", *ONE[1:]]}, "only in case", [["App", *ONE[1:]]]),
    "scores": (
        {"text": TEXTS, "label": [n % 11 + 0.5 for n in range(42)]},
        "scores",
        [[f"{n % 11}.5" for n in range(42)]],
    ),
    "replies": ({"text": TEXTS, "target": REPLIES}, "texts to write", [REPLIES, REPLIES]),
    "any mark": ({"text": TEXTS} | joined("、"), "several labels", [SETS, joined("、")["label"]]),
    "and": ({"text": TEXTS} | joined(" and "), "made of other labels", [joined(" and ")["label"]]),
    "second header": (
        {"text": ["Tell us more.", *TEXTS], "label": ["About what?", *ONE]},
        "a second header",
        [ONE, ["About what?", *ONE]],
    ),
    "totals": ({"text": [*TEXTS, "Gesamt"], "label": [*ONE, "42"]}, "holds totals", [[*ONE, "42"]]),
    "status": ({"text": TEXTS, "label": ONE, "Status": ["Rejected", "ok"] * 21}, "not be learnt", [ONE[1::2], ONE]),
    "accepted": ({"text": TEXTS, "label": ONE, "is_accepted": [False, True] * 21}, "not be learnt", [ONE[1::2], ONE]),
    "no text": (
        dict(ROW_PER_LABEL.reset_index().assign(text=list(ROW_PER_LABEL.text.where(~ROW_PER_LABEL.text.duplicated())))),
        "a label and no text",
        [[names[0] for names in SETS]],
    ),
    "odd flag": (
        {"text": TEXTS, "member": [0, 1] * 21} | {f"is_{name}": SEVERAL["flags"][name] for name in NAMES},
        "is 'member' a label",
        [
            [[f"is_{name}" for name in names] + ["member"] * (number % 2) for number, names in enumerate(SETS)],
            [[f"is_{name}" for name in names] for names in SETS],
        ],
    ),
    "history": (
        {"instruction": TEXTS, "history": ["A7", *[None] * 41], "output": REPLIES},
        "but not 'history'",
        [REPLIES, REPLIES],
    ),
    "turns": ({"prompt": TEXTS, "completion": REPLIES, "log": [str(TURNS)] * 42}, "conversations", [REPLIES]),
    "source": ({"source": [f"n{n}" for n in range(42)], "text": TEXTS}, "Is it the prompt", [TEXTS, TEXTS]),
}


@pytest.mark.parametrize("name", ASKED)
def test_every_answer_that_a_question_offers_works(name, saved):
    columns, question, wanted = ASKED[name]
    with pytest.raises(UserError, match=question) as asked:
        init(path := saved(**columns))
    answers = re.findall(r"(?:[Gg]ive|add) (--.*?)(?: \(in a study|\.(?: |$))", str(asked.value))
    assert [gold(path, *shlex.split(answer))[1] for answer in answers] == wanted


def test_naming_the_label_column_answers_no_question_about_its_labels(saved):
    with pytest.raises(UserError, match="mean no label"):
        init(saved(text=TEXTS, grade=[*ONE[1:], "n/a"]), "--column", "label=grade")


def test_one_of_several_flags_is_the_label_only_if_the_kind_says_so(saved):
    path, named = saved(text=TEXTS, **SEVERAL["flags"]), ("--column", "label=app")
    with pytest.raises(UserError, match="one of 4 columns of flags"):
        init(path, *named)
    assert gold(path, *named, "--kind", "multilabel")[1] == SETS
    assert gold(path, *named, "--kind", "classification")[1] == list(map(str, SEVERAL["flags"]["app"]))


def test_a_name_that_holds_the_mark_between_labels_stays_whole(saved):
    sets = [[name.replace("brakes", "brake-pads") for name in names] for names in SETS]
    assert gold(saved(text=TEXTS, label=list(map(" - ".join, sets))), "--kind", "multilabel")[1] == sets


def test_signs_in_names_stay_beside_a_plain_mark(saved):
    renamed = {"brakes": "app_dock", "billing": "1) billing"}
    sets = [sorted(renamed.get(name, name) for name in names) for names in SETS]
    assert gold(saved(text=TEXTS, label=list(map(";".join, sets))))[1] == sets


def test_a_list_that_is_cut_inside_its_brackets_is_refused(saved):
    with pytest.raises(UserError, match="half of a pair of brackets"):
        init(saved(text=TEXTS, **joined(", ", "List({})")), "--kind", "multilabel")


@pytest.mark.parametrize("column", ["messages", "text"])
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_conversation_is_never_learnt_as_printed_text(suffix, column, saved):
    path = saved(suffix, **{column: [[{"from": "human", "value": text}] for text in TEXTS]})
    for options in ([], ["--kind", "generation"]):
        with pytest.raises(UserError, match="no turn of the assistant"):
            init(path, *options)


def test_a_seed_is_never_fitted_to_the_rows(saved):
    path = saved(text=TEXTS, label=ONE, rider=[number % 5 for number in range(42)])
    with pytest.raises(UserError, match="--seed") as refused:
        init(path, "--group", "rider")
    assert gold(path, "--group", "rider", "--seed", re.findall(r"--seed (\d+)", str(refused.value))[0])[1] == ONE


def test_prompts_that_would_lose_their_ends_are_pointed_out(saved, tmp_path, capsys):
    path = saved(prompt=[text + " And so on." * 140 for text in TEXTS], completion=REPLIES)
    write_study(path, no_group=True, output=tmp_path / "study.yaml")
    assert "prompts may be longer than 448 subwords" in capsys.readouterr().out


def test_the_rows_of_two_people_are_never_joined(saved):
    path = saved(text=["hello"] * 80, label=NAMES * 20, rider=[n // 2 for n in range(80)])
    assert gold(path, "--group", "rider", "--layout", "row_per_label=true")[1] == [NAMES[:2], NAMES[2:]] * 20


def test_generation_is_recognised_unless_a_column_could_be_a_label(saved):
    assert gold(saved("jsonl", instruction=TEXTS, response=REPLIES)) == ("generation", REPLIES)
    with pytest.raises(UserError, match="Cannot tell what task"):
        init(saved(text=TEXTS, grade=ONE))


def test_wrapped_lines_of_one_paragraph_are_one_text(write):
    letters = [f"{text}\nAnd more. {reply}" for text, reply in zip(TEXTS, REPLIES, strict=True)]
    assert gold(write("a.txt", "\n\n".join(letters))) == ("generation", letters)


def test_quoted_line_breaks_in_a_single_column_end_no_row(saved):
    letters = [f"{text}\n{reply}" for text, reply in zip(TEXTS, REPLIES, strict=True)]
    assert gold(saved("tsv", text=letters), "--kind", "generation")[1] == letters


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_sheets_totals_are_noticed_after_it_was_converted(suffix, saved):
    with pytest.raises(UserError, match="holds totals"):
        init(saved(suffix, text=[*TEXTS, "Total"], label=[*ONE, "42"]))


def test_rejected_rows_are_not_learnt(saved):
    assert gold(saved(text=TEXTS, label=ONE, answer=["reject", "accept"] * 21))[1] == ONE[1::2]
    path = saved("jsonl", prompt=TEXTS, completion=REPLIES, label=[False, *[True] * 41])
    assert gold(path, "--kind", "generation")[1] == REPLIES[1:]


def test_a_merged_cell_holds_its_value_in_every_row(saved):
    path = saved("xlsx", text=TEXTS, intent=["app", *[None] * 19, "dock", *[None] * 21])
    with pytest.raises(UserError, match="Were the cells of 'intent' merged"):
        init(path)
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("B2:B21")
    book.active.merge_cells("B22:B43")
    book.save(path)
    assert gold(path)[1] == ["app"] * 20 + ["dock"] * 22


@pytest.mark.parametrize("suffix", ["tsv", "xlsx"])
def test_a_surveys_further_headers_and_its_totals_are_no_examples(suffix, saved):
    flags = {
        name: [name.upper(), None, '{"ImportId":"QID1"}', *cells, sum(cells)]
        for name in NAMES
        if (cells := SEVERAL["flags"][name])
    }
    path = saved(suffix, Q2=["What happened?", None, '{"ImportId":"QID2"}', *TEXTS, "Total"], **flags)
    assert gold(path, "--column", "text=Q2") == ("multilabel", SETS)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_nested_keys_are_columns(suffix, saved):
    pairs = [{"de": text, "en": reply} for text, reply in zip(TEXTS, REPLIES, strict=True)]
    path = saved(suffix, translation=pairs, meta=[{"user": {"id": n // 2}} for n in range(42)])
    options = ["--column", "prompt=translation.de", "--column", "completion=translation.en"]
    with pytest.raises(UserError, match=r"--group meta\.user\.id "):
        init(path, *options)
    assert gold(saved("tsv", translation=pairs), *options)[1] == REPLIES
    _, examples = init(path, *options, "--group", "meta.user.id")
    assert (examples[3].prompt, examples[3].completion, examples[3].group) == (TEXTS[3], REPLIES[3], "1")


@pytest.mark.parametrize(
    ("printed", "value"),
    [
        (
            "{'text': array(['a b'], dtype=object), 'answer_start': array([3], dtype=int32)}",
            {"text": ["a b"], "answer_start": [3]},
        ),
        ("[ 0 -100\n  12]", [0, -100, 12]),
        ("[np.str_('a'), np.int64(2), nan]", ["a", 2, None]),
        ("[ True False]", [True, False]),
        *((text, text) for text in ("[ 1 2 ]", "(1)", "[deleted]", "[print('x')]")),
    ],
)
def test_printed_values(printed, value):
    assert nested(printed) == value


def test_an_array_that_was_printed_in_part_is_refused():
    with pytest.raises(BadValue, match="in place of its middle"):
        nested(str(np.arange(2000)))


def test_a_question_beside_spans_is_answered_by_them(write):
    span = {"start": 4, "end": 9, "text": "rider", "labels": ["Answer"]}
    tasks = [
        {"data": {"text": text, "question": "Who?"}, "annotations": [{"result": [{"value": span}]}]} for text in TEXTS
    ]
    assert gold(write("a.json", json.dumps(tasks))) == ("qa", [["rider"]] * len(TEXTS))
    with pytest.raises(UserError, match="--kind qa --column question=Frage"):
        init(write("b.json", json.dumps(tasks).replace("question", "Frage")))


def test_choices_agree_in_any_order(write):
    def task(text, names):
        made = [{"result": [{"value": {"choices": order}}]} for order in (names, names[::-1])]
        return {"data": {"text": text}, "annotations": made}

    assert gold(write("a.json", json.dumps(list(map(task, TEXTS, SETS))))) == ("multilabel", SETS)


def test_choices_for_two_questions_are_not_mixed(write):
    def task(text, label):
        given = {"about": label, "mood": "calm"}.items()
        result = [{"from_name": name, "value": {"choices": [choice]}} for name, choice in given]
        return {"data": {"text": text}, "annotations": [{"result": result}]}

    with pytest.raises(UserError, match=r"--column label=choices_by_field.about"):
        init(path := write("a.json", json.dumps(list(map(task, TEXTS, ONE)))))
    assert gold(path, "--column", "label=choices_by_field.about") == ("classification", ONE)


def test_a_folder_for_each_class(write, tmp_path):
    for number, (text, label) in enumerate(zip(TEXTS, ONE, strict=True)):
        write(f"mail/{label}/{number}.txt", f"{text}\r\nIt’s a café.".encode("cp1252"))
    write("mail/app/.DS_Store", b"\0")
    write("mail/README.md", "About these files.")
    kind, examples = init(tmp_path / "mail")
    assert kind == "classification"
    assert {(row.text, row.label) for row in examples} == {
        (f"{text}\nIt’s a café.", label) for text, label in zip(TEXTS, ONE, strict=True)
    }
    before = identity(source := Source(split="train", path=tmp_path / "mail"), tmp_path)
    (tmp_path / "mail/app/0.txt").rename(tmp_path / "mail/dock/0.txt")
    assert identity(source, tmp_path) != before


@pytest.mark.parametrize(("place", "question"), [("{label}/202{odd}", "outer_folder"), ("{split}", "like splits")])
def test_a_folder_that_may_be_no_class(place, question, write, tmp_path):
    for number, (text, label) in enumerate(zip(TEXTS, ONE, strict=True)):
        folder = place.format(label=label, odd=number % 2, split=["train", "test"][number % 2])
        write(f"mail/{folder}/{number}.txt", text)
    with pytest.raises(UserError, match=question):
        init(tmp_path / "mail")
    if question == "outer_folder":
        assert gold(tmp_path / "mail", "--column", "label=outer_folder")[1] == sorted(ONE)


def test_brat(write, tmp_path):
    for number in range(10, 50):
        write(f"notes/{number}.txt", f"Day {number}\r\nat Old\r\nMill")
        write(f"notes/{number}.ann", "T1\tPLACE 11 14;16 20\tOld Mill\n#1\tAnnotatorNotes T1\tsure\n" * (number > 10))
    write("notes/9.txt", "Nobody has looked at this one.")
    assert gold(tmp_path / "notes") == ("tagging", [["O"] * 5] + [["O", "O", "O", "B-PLACE", "I-PLACE"]] * 39)


def test_a_data_set_that_was_saved_to_disk(tmp_path):
    import datasets

    rows = datasets.Dataset.from_dict({"text": TEXTS, "label": ONE}).class_encode_column("label")
    datasets.DatasetDict(train=rows, test=rows).save_to_disk(tmp_path / "saved")
    with pytest.raises(UserError, match=r"several splits \(train, test\)"):
        init(tmp_path / "saved")
    assert gold(tmp_path / "saved/train") == gold(next(tmp_path.glob("saved/test/*.arrow"))) == ("classification", ONE)
    rows.select([]).save_to_disk(tmp_path / "empty")
    with pytest.raises(UserError, match=r"empty or damaged|no examples"):
        init(tmp_path / "empty")
