"""A study's runs in MLflow: settings and scores that `dpsweep share` would pass on, and no text of the data."""

import math
import os
import time
from pathlib import Path
from typing import Any

import pandas as pd

from dpsweep.errors import UserError
from dpsweep.files import read_json
from dpsweep.report.results import STUDY, where
from dpsweep.report.suppression import suppressed_tables

_PARAMETERS = (
    "task model strategy epsilon learning_rate seed variant batch_size clip_norm steps records sampling_rate "
    "noise_multiplier epsilon_spent delta accountant privacy_unit randomness status selected"
)
_OURS = "dpsweep.run"
_AT_ONCE = 500  # A tracking server takes at most 1,000 values in one call.


def _scores(tables: dict[str, pd.DataFrame], run: dict[str, Any]) -> list[tuple[str, float, int]]:
    """Means alone, since a language or a subgroup is named by the data."""
    final, curves = (
        where(tables[name], run=run["run"], language="mean").to_dict("records") for name in ("scores", "curves")
    )
    scores = [(f"{row['split']}/{row['metric']}", row["value"], run["kept_step"]) for row in final]
    scores += [(f"curve/{row['metric']}", row["value"], row["step"]) for row in curves]
    return [(name, float(value), int(step)) for name, value, step in scores if math.isfinite(value)]


def _log(client: Any, experiment: str, tables: dict[str, pd.DataFrame], study: str) -> None:
    from mlflow.entities import Metric, Param

    known = client.get_experiment_by_name(experiment)
    place, now = known.experiment_id if known else client.create_experiment(experiment), int(1000 * time.time())
    earlier, page = dict[str, str](), None
    while page is None or page.token:
        page = client.search_runs([place], page_token=page and page.token)
        earlier |= {each.data.tags.get(_OURS): each.info.run_id for each in page}
    for run in tables["runs"].to_dict("records"):
        name = f"{study}/{run['run']}"
        logged = client.create_run(place, run_name=run["run"], tags={_OURS: name}).info.run_id
        given = {key: run[key] for key in _PARAMETERS.split() if run[key] != "" and not pd.isna(run[key])}
        client.log_batch(logged, params=[Param(key, str(value)) for key, value in given.items()])
        scores = [Metric(key, value, now, step) for key, value, step in _scores(tables, run)]
        for start in range(0, len(scores), _AT_ONCE):
            client.log_batch(logged, metrics=scores[start : start + _AT_ONCE])
        client.set_terminated(logged, "FINISHED" if run["status"] == "done" else "FAILED")
        if name in earlier:  # Its parameters cannot be changed, so it is replaced.
            client.delete_run(earlier[name])


def log_to_mlflow(tables: Path, experiment: str | None, min_count: int) -> int:
    """To where MLflow is set to log. The experiment is by default the study's name. Returns the number of runs."""
    shared, study = suppressed_tables(tables, min_count), read_json(tables / STUDY)["name"]
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    try:
        from mlflow import MlflowClient
        from mlflow.exceptions import MlflowException
    except ImportError:
        raise UserError("MLflow is not installed. Add it with `pip install mlflow-skinny`.") from None
    try:
        _log(MlflowClient(), experiment or study, shared, study)
    except MlflowException as error:
        raise UserError(f"MLflow failed: {error.message[:400]} Is MLFLOW_TRACKING_URI that of your server?") from None
    return len(shared["runs"])
