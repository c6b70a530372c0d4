"""The exports of annotation tools, as flat rows."""

from typing import Any

from dpsweep.data.readers.table import Row, Table
from dpsweep.errors import UserError


def _label_studio_result(annotation: Any) -> dict[str, list[Any]]:
    results = [result.get("value") or {} for result in annotation["result"]]
    spans = [value for value in results if "start" in value and "labels" in value]
    return {
        "spans": sorted(spans, key=lambda span: str(span["start"])),
        "label": [choice for value in results for choice in value.get("choices", [])],
    }


def _label_studio_row(place: str, task: dict[str, Any], annotations: list[Any], table: Table) -> Row:
    try:
        results = [_label_studio_result(each) for each in annotations if not each.get("was_cancelled")]
    except (AttributeError, KeyError, TypeError):
        raise UserError(f"{table.path}, {place}: expected Label Studio's annotations, each with a 'result'.") from None
    values = {"id": task.get("id"), **task["data"]}
    if not results or any(result != results[0] for result in results):
        return Row(place, values, left_out="annotations that disagree" if results else "no annotation")
    # A label that was imported with the text is not the annotation, and must not stand in for one.
    return Row(place, values | results[0])


def flat_row(place: str, item: Any, table: Table) -> Row:
    if isinstance(item, list) and len(item) == 2 and isinstance(item[0], str) and isinstance(item[1], dict):
        item = {"text": item[0], **item[1]}  # spaCy's training pairs.
    if not isinstance(item, dict):
        raise UserError(f'{table.path}, {place}: expected an object such as {{"text": ...}}.')
    annotations = item.get("annotations", item.get("completions"))
    if isinstance(item.get("data"), dict) and isinstance(annotations, list):
        return _label_studio_row(place, item, annotations, table)
    if isinstance(item.get("meta"), dict):  # Where Prodigy keeps whose text it is.
        item = item | {f"meta.{key}": value for key, value in item["meta"].items()}
    return Row(place, item)
