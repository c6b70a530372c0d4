"""Tables for tagging that hold one word in each row."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from dpsweep.data.columns import Roles, first_named, plain
from dpsweep.data.readers.table import Row, Table
from dpsweep.data.tags import ENTITY_TAG, is_known_tag
from dpsweep.errors import UserError

SENTENCE_NAMES = ("sentence_id", "sent_id", "sentence #", "sentence_number", "sentence", "sent")


def _is_one_item(value: object) -> bool:
    return not isinstance(value, list) and " " not in str(value).strip() and not str(value).startswith(("['", '["'))


def _is_one_tag(value: object) -> bool:
    first, *rest = str(value).split() or [""]
    return _is_one_item(value) or (bool(ENTITY_TAG.fullmatch(first)) and not any(map(is_known_tag, rest)))


def _holds_words(rows: Callable[[], Iterable[Row]], table: Table, has_id: bool) -> bool:
    words = table.roles["words"]
    if table.labelled:
        is_per_word = all(_is_one_tag(row.values.get(table.roles["tags"])) for row in rows())
    else:
        is_per_word = plain(words) in ("word", "token", "form") or (
            all(_is_one_item(row.values.get(words)) for row in rows()) and (has_id or _has_blank_rows(rows))
        )
    return is_per_word and not any(isinstance(row.values.get(words), list) for row in rows())


def _has_blank_rows(rows: Callable[[], Iterable[Row]]) -> bool:
    return any(row.after_blank for row in islice(rows(), 1, None))


def join_word_rows(table: Table, roles: Roles) -> None:
    """Make each row a sentence. A table whose rows already are sentences stays as it is."""
    all_rows = table.rows

    def words() -> Iterator[Row]:
        return (row for row in all_rows() if row.values or table.labelled)

    sentence_id = first_named([name for name in table.columns if name != table.roles["words"]], *SENTENCE_NAMES)
    if not _holds_words(words, table, sentence_id is not None):
        return
    if sentence_id is None and not _has_blank_rows(words):
        raise UserError(
            f"{table.path} has one {'tag' if table.labelled else 'word'} in each row, and nothing marks where "
            "sentences end. Add a column sentence_id, or a blank row after each sentence."
        )
    keys = [key for key in (sentence_id, table.roles.get("group"), table.roles.get("language")) if key]

    def joined(rows: list[Row]) -> Row:
        listed = {name: [row.values.get(name) for row in rows] for name in table.columns}
        per_word = {table.roles[role]: listed[table.roles[role]] for role in ("words", "tags") if role in table.roles}
        return Row(rows[0].place, rows[0].values | per_word, [listed[name] for name in table.columns])

    def sentences() -> Iterator[Row]:
        rows: list[Row] = []
        for row in words():
            if missing := [table.roles[role] for role in roles.required if table.roles[role] not in row.values]:
                raise UserError(f"{table.path}, {row.place}: the row has no '{missing[0]}'.")
            # A blank id continues the sentence above, as in merged cells.
            changed = rows and any(row.values.get(key) not in (None, "", rows[0].values.get(key)) for key in keys)
            if changed or (rows and row.after_blank and sentence_id is None):
                yield joined(rows)
                rows = []
            rows.append(row)
        if rows:
            yield joined(rows)

    table.rows = sentences
