"""Rows and studies that Python holds, as files, so that they go through the same rules and ledger as any other."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import yaml
from pydantic_core import PydanticSerializationError, to_jsonable_python

from dpsweep.errors import UserError
from dpsweep.files import hash_file, write_text
from dpsweep.study.names import slug

_FROM_A_DICTIONARY = "# Written from a dictionary, which overwrites it. Remove this line to edit it by hand.\n"


def is_frame(data: object) -> bool:
    """Say whether it is a DataFrame, or a `Dataset` of the datasets library."""
    return hasattr(data, "to_parquet")


def stored_frame(data: Any, name: str, folder: Path) -> Path:
    """Write an owner-only Parquet file that is named after its content, so that none is ever overwritten."""
    if isinstance(data, Mapping):
        raise UserError(f"The data has several parts ({', '.join(map(str, data))}). Give one of them.")
    if not is_frame(data):
        raise UserError(f"The data must be a path, a DataFrame or a datasets.Dataset, not {type(data).__name__}.")
    if isinstance(data, pd.DataFrame):
        data = data.reset_index(drop=not any(data.index.names)).rename(columns=str)
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".{slug(name)}.{os.getpid()}.parquet"
    draft.touch(mode=0o600)
    try:
        data.to_parquet(draft)
        return draft.replace(folder / f"{slug(name)}-{hash_file(draft)[:8]}.parquet")
    except (pa.ArrowException, ValueError) as error:
        raise UserError(
            f"The data cannot be stored: {error.args[-1]}. Give each column a name of its own and one type, as "
            "with `astype(str)`."
        ) from None
    finally:
        draft.unlink(missing_ok=True)


def stored_study(stated: Mapping[str, Any], folder: Path) -> Path:
    """Write `<name>.yaml` in `folder`. A frame may stand wherever a data file may."""
    if not (name := stated.get("name")):
        raise UserError("The study has no 'name'. Add that key.")
    file = folder / f"{slug(str(name))}.yaml"
    if file.exists() and not file.read_bytes().startswith(_FROM_A_DICTIONARY.encode()):
        raise UserError(f"{file} exists, and is left as it is. Open it with Study('{file.name}'), or use another name.")

    def as_yaml(value: Any) -> Any:
        if is_frame(value):
            return stored_frame(value, str(name), folder).name
        if isinstance(value, Mapping):
            return {str(key): as_yaml(item) for key, item in value.items()}
        if isinstance(value, list | tuple | range):
            return list(map(as_yaml, value))
        if hasattr(value, "tolist"):  # NumPy's numbers and arrays.
            return as_yaml(value.tolist())
        return value if isinstance(value, float) else to_jsonable_python(value)

    try:
        text = yaml.safe_dump(as_yaml(stated), allow_unicode=True, sort_keys=False)
    except PydanticSerializationError as error:
        raise UserError(f"The study holds a value that a study file cannot: {error}.") from None
    write_text(file, _FROM_A_DICTIONARY + text)
    return file
