import csv
import io
import json
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from dpsweep.data.columns import Roles
from dpsweep.data.examples import read_examples
from dpsweep.data.inspect import inspect
from dpsweep.data.tags import to_bio
from dpsweep.errors import UserError

seeded = settings(
    max_examples=150, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
KEYS = ["text", "label", "words", "tags", "question", "context", "answers", "data", "paragraphs", "qas"]
PIECES = [
    *"\t\n\r,; \"'[]{}#_1éO",
    "B-X",
    "text,label\n",
    "words\ttags\n",
    "question,context,answer\n",
    "\t_" * 8,
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("a 1[]", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=8,
)
CONTENT = (
    st.binary(max_size=40)
    | st.lists(st.sampled_from(PIECES), max_size=30).map(lambda pieces: "".join(pieces).encode())
    | (JSON | st.fixed_dictionaries(dict.fromkeys(KEYS[:7], JSON))).map(lambda value: json.dumps(value).encode())
)


@seeded
@given(CONTENT)
def test_any_file_gives_examples_or_a_clear_error(write, content):
    for name in ("a.csv", "a.txt", "a.conllu", "a.json"):
        for kind in ("classification", "tagging", "qa"):
            with suppress(UserError):
                assert inspect(write(name, content), kind)["examples"] > 0


@seeded
@given(
    st.lists(st.text('ab ",;\n\u2028é字', max_size=6).map(lambda text: f"x{text}x"), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_the_csv_module_writes_is_read_back(write, texts, separator, quoting, encoding):
    saved = io.StringIO()
    rows = [("text", "label"), *((text, "a") for text in texts)]
    csv.writer(saved, delimiter=separator, quoting=quoting).writerows(rows)
    examples, _ = read_examples(write("a.csv", saved.getvalue().encode(encoding)), Roles("classification"))
    assert [example.fields["text"] for example in examples] == texts


@seeded
@given(st.lists(st.sampled_from(["O", *(f"{prefix}-{name}" for prefix in "BIES" for name in "XY")]), max_size=8))
def test_conversion_keeps_the_entities_that_seqeval_finds(tags):
    bio = to_bio(tags)
    assert get_entities(bio) == get_entities(tags)
    assert [i for i, tag in enumerate(bio) if tag[0] == "B"] == [start for _, start, _ in get_entities(tags)]
