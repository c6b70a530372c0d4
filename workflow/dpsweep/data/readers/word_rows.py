"""Tables for tagging that hold one word in each row."""

from dpsweep.data.columns import Roles, first_named, plain
from dpsweep.data.readers.table import Row, Table
from dpsweep.errors import UserError

SENTENCE_NAMES = ("sentence_id", "sent_id", "sentence #", "sentence_number", "sentence", "sent")


def _is_one_item(value: object) -> bool:
    return not isinstance(value, list) and " " not in str(value).strip() and not str(value).startswith(("['", '["'))


def _holds_words(rows: list[Row], columns: dict[str, str], marks_sentences: bool) -> bool:
    if any(isinstance(row.values.get(columns["words"]), list) for row in rows):
        return False
    if "tags" in columns:
        return all(_is_one_item(row.values.get(columns["tags"])) for row in rows)
    single = all(_is_one_item(row.values.get(columns["words"])) for row in rows)
    return plain(columns["words"]) in ("word", "token", "form") or (single and marks_sentences)


def join_word_rows(table: Table, roles: Roles) -> Table:
    """Make each row a sentence. A table whose rows already are sentences stays as it is."""
    if not table.rows:
        return table
    columns = roles.resolve(table.columns, table.path, [])
    joined = [columns[role] for role in roles.required]
    rows = [row for row in table.rows if row.values or table.labelled]
    sentence_id = first_named([name for name in table.columns if name != columns["words"]], *SENTENCE_NAMES)
    marks_sentences = sentence_id is not None or any(row.after_blank for row in rows[1:])
    if not _holds_words(rows, columns, marks_sentences):
        return table
    if not marks_sentences:
        raise UserError(
            f"{table.path} has one {'tag' if table.labelled else 'word'} in each row, and nothing marks where "
            "sentences end. Add a column sentence_id, or a blank row after each sentence."
        )
    keys = [key for key in (sentence_id, columns.get("group"), columns.get("language")) if key]
    sentences: list[Row] = []
    for row in rows:
        if missing := [name for name in joined if name not in row.values]:
            raise UserError(f"{table.path}, {row.place}: the row has no '{missing[0]}'.")
        # A blank id continues the sentence above, as in merged cells.
        changed = sentences and any(
            row.values.get(key) not in (None, "", sentences[-1].values.get(key)) for key in keys
        )
        if not sentences or changed or (row.after_blank and sentence_id is None):
            sentences.append(Row(row.place, row.values | {name: [] for name in joined}))
        for name in joined:
            sentences[-1].values[name].append(row.values.get(name))
    table.rows = sentences
    return table
