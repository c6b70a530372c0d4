"""Tables for tagging that hold one word in each row."""

from dpsweep.data.columns import Roles, first_named
from dpsweep.data.readers.table import Row, Table
from dpsweep.errors import UserError

SENTENCE_NAMES = ("sentence_id", "sent_id", "sentence #", "sentence_number", "sentence", "sent")


def _is_one_tag(value: object) -> bool:
    return not isinstance(value, list) and " " not in str(value).strip() and not str(value).startswith(("['", '["'))


def join_word_rows(table: Table, roles: Roles) -> Table:
    """Make each row a sentence. A table whose rows already are sentences stays as it is."""
    if not table.rows:
        return table
    columns = roles.resolve(table.columns, table.path, [])
    words, tags = columns["words"], columns["tags"]
    if not all(_is_one_tag(row.values.get(tags)) for row in table.rows):
        return table
    if any(isinstance(row.values.get(words), list) for row in table.rows):
        return table
    sentence_id = first_named([name for name in table.columns if name != words], *SENTENCE_NAMES)
    if sentence_id is None and not any(row.after_blank for row in table.rows[1:]):
        raise UserError(
            f"{table.path} has one tag in each row, and nothing marks where sentences end. Add a column "
            "sentence_id, or a blank row after each sentence."
        )
    keys = [key for key in (sentence_id, columns.get("group"), columns.get("language")) if key]
    sentences: list[Row] = []
    for row in table.rows:
        if words not in row.values or tags not in row.values:
            raise UserError(f"{table.path}, {row.place}: the row needs both '{words}' and '{tags}'.")
        # A blank id continues the sentence above, as in merged cells.
        changed = sentences and any(
            row.values.get(key) not in (None, "", sentences[-1].values.get(key)) for key in keys
        )
        if not sentences or changed or (row.after_blank and sentence_id is None):
            sentences.append(Row(row.place, {**row.values, words: [], tags: []}))
        for name in (words, tags):
            sentences[-1].values[name].append(row.values.get(name))
    table.rows = sentences
    return table
