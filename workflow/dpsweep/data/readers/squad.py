"""SQuAD's JSON: articles that hold paragraphs that hold questions."""

from typing import Any

from dpsweep.data.readers.table import Row, Table
from dpsweep.errors import UserError


def is_squad(articles: Any) -> bool:
    return isinstance(articles, list) and any(isinstance(a, dict) and "paragraphs" in a for a in articles)


def read_squad(articles: list[Any], table: Table) -> Table:
    """Each question also gets its article's and paragraph's keys, so `title` or `context` can be a group."""

    def children(parent: Any, key: str, place: str) -> list[dict[str, Any]]:
        found = parent.get(key) if isinstance(parent, dict) else None
        if not isinstance(found, list) or not all(isinstance(child, dict) for child in found):
            raise UserError(f"{table.path}, {place}: expected a list of objects under '{key}'.")
        return found

    rows = []
    for a, article in enumerate(articles, 1):
        paragraphs = children(article, "paragraphs", f"article {a}")
        for p, paragraph in enumerate(paragraphs, 1):
            for q, question in enumerate(children(paragraph, "qas", f"article {a}, paragraph {p}"), 1):
                place = f"article {a}, paragraph {p}, question {q}"
                # An untitled article goes by its opening: its number would change with the articles before it.
                values = {"title": paragraphs[0].get("context"), **article, **paragraph, **question}
                del values["paragraphs"], values["qas"]
                if question.get("is_impossible") is True:
                    values["answers"] = []
                elif table.labelled and question.get("is_impossible") is False and not question.get("answers"):
                    raise UserError(f"{table.path}, {place}: is_impossible is false, but there is no answer.")
                rows.append(Row(place, values))
    return table.holding(lambda: rows)
