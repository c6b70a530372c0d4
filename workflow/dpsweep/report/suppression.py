"""The tidy tables of a study without what rests on few examples.

Tables, columns, languages and labels are let through by name, so whatever is unknown here stays behind.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from dpsweep.errors import UserError
from dpsweep.report.formats import read_csv
from dpsweep.report.results import CELL, POOLED, distinct, groups, pool_confusions, summarise, where
from dpsweep.report.run_notes import audit_notes, run_notes

_KEYS = "run task model strategy epsilon learning_rate seed variant"
_ALLOWED = {
    "runs": f"{_KEYS} status selected metric validation_score steps kept_step records sampling_rate noise_multiplier "
    "clip_norm epsilon_spent delta accountant privacy_unit randomness trained_weights seconds_per_epoch device "
    "older_code untested batch_size",
    "scores": f"{_KEYS} split language metric value",
    "curves": f"{_KEYS} step language metric value",
    "classes": f"{_KEYS} split label f1 support predictions",
    "confusion": f"{_KEYS} split gold predicted count",
    "baselines": "task split language baseline metric value model",
    "intervals": "task model strategy epsilon split metric low high",
    "data": "task split language examples words",
    "labels": "task split language label count",
    "notes": "task model strategy epsilon note",
    "fairness": f"{_KEYS} split measure value low high worst_language",
    "compression": f"{_KEYS} weights corpus layer pair language_a language_b sentences metric value",
    "retrieval_curves": f"{_KEYS} step corpus layer metric value",
    "influence": f"{_KEYS} metric value n",
    "audit": "task model strategy epsilon variant claimed_epsilon lower_bound highest_bound delta canaries guesses "
    "correct gaussian_lower_bound gaussian_highest_bound",
    "membership": f"{_KEYS} metric value members non_members",
    "exposure": f"{_KEYS} repeats canary value pretrained highest",
}
_NEEDED = ("runs", "scores", "data", "labels")


def suppressed_tables(folder: Path, min_count: int) -> dict[str, pd.DataFrame]:
    """The tables that may be shared. `suppressed` says what is missing from them, with no name or count."""
    tables = {}
    for name, columns in _ALLOWED.items():
        path = folder / f"{name}.csv"
        if name in _NEEDED and not path.is_file():
            raise UserError(f"{path} is missing. Name the results folder of a finished study, or run `dpsweep redraw`.")
        tables[name] = (read_csv(path) if path.is_file() else pd.DataFrame()).reindex(columns=columns.split())
    tasks = [_Task(task, tables, min_count) for task in distinct(tables["runs"], "task")]
    shared = {name: _joined([task.tables[name] for task in tasks]) for name in tables}
    shared["summary"] = summarise(shared["runs"], shared["scores"])
    said = [{"task": task.name, "topic": topic, "note": note} for task in tasks for topic, note in task.said]
    return shared | {"suppressed": pd.DataFrame(said, columns=["task", "topic", "note"])}


def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)


def hidden_together(counts: pd.DataFrame, min_count: int) -> set[str]:
    """The rows with a small count in some column, and enough of the next smallest that no total gives one away."""
    hidden = set(counts.index[((counts > 0) & (counts < min_count)).any(axis=1)])
    while True:
        others = counts.drop(index=list(hidden))
        exposed = [column for column in counts if not _is_safe_pool(counts.loc[list(hidden), column], min_count)]
        cover = next((column for column in exposed if others[column].any()), None)
        if cover is None:
            return hidden
        hidden.add(others.loc[others[cover] > 0, cover].idxmin())


def _is_safe_pool(counts: pd.Series, min_count: int) -> bool:
    return counts.sum() == 0 or ((counts > 0).sum() > 1 and counts.sum() >= min_count)


class _Task:
    def __init__(self, name: str, tables: dict[str, pd.DataFrame], min_count: int) -> None:
        self.name, self.min_count = name, min_count
        self.whole = {table: frame[frame["task"] == name] for table, frame in tables.items()}
        self.tables = dict(self.whole)
        self.said: list[tuple[str, str]] = []
        self._small_languages()
        self._scores_that_count_a_class()
        self._small_classes()
        self._small_confusions()
        self._small_samples()
        self._notes()

    def _drop(self, table: str, rows: pd.Series) -> bool:
        self.tables[table] = self.tables[table][~rows.astype(bool)]
        return bool(rows.any())

    def _drop_split(self, split: str, *tables: str) -> None:
        for table in tables:
            self._drop(table, self.tables[table]["split"] == split)

    def _in_split(self, table: str, split: str) -> pd.Series:
        frame = self.tables[table]
        return frame["split"] == split if "split" in frame else pd.Series(split == "validation", index=frame.index)

    def _small_languages(self) -> None:
        for keys, sizes in groups(self.whole["data"], "split"):
            split, counts = keys["split"], sizes.set_index("language")["examples"]
            small = set(counts.index[counts < self.min_count])
            if not small:
                continue
            if split == "train":  # The number of records is public, and would give one language away.
                small = hidden_together(counts.to_frame(), self.min_count)
            shown = [language for language in counts.index if language not in small]
            for table in ("data", "scores", "curves", "baselines"):
                self._drop(table, self._in_split(table, split) & ~self.tables[table]["language"].isin(shown))
            self._drop_split(split, "fairness", "intervals")
            note = f"Languages or subgroups with under {self.min_count} {split} examples are left out."
            if not shown:
                note = f"The {split} split is left out: it has too few examples in its languages or subgroups."
            elif split != "train":
                self._average_again(split)
                note += " Its mean scores are over the others, and differ from the study's own. So may what is best."
            if not _is_safe_pool(counts[list(small)], self.min_count):
                self._drop_split(split, "labels", "classes", "confusion")
                note += " So are its classes, whose totals would give them away." * bool(shown)
            if split == "validation":
                self._copy_validation_scores()
            self.said.append(("languages" if split != "train" else "training languages", note))

    def _average_again(self, split: str) -> None:
        """The mean over all languages, less those that are shown, would be the score of the hidden ones."""
        for table in ("scores", "curves", "baselines"):
            rows = self.tables[table][self._in_split(table, split)]
            keys = [column for column in rows if column not in ("language", "value")]
            means = rows.groupby(keys, sort=False, dropna=False)["value"].mean().reset_index().assign(language="mean")
            self.tables[table] = _joined([self.tables[table], means[rows.columns]])

    def _copy_validation_scores(self) -> None:
        runs, means = self.tables["runs"], where(self.tables["scores"], split="validation", language="mean")
        scores = runs[["run", "metric"]].merge(means[["run", "metric", "value"]], how="left")["value"]
        self.tables["runs"] = runs.assign(validation_score=scores.to_numpy())

    def _scores_that_count_a_class(self) -> None:
        """Guessing scores what follows from the classes' counts; QA also scores each of its two classes."""
        labels = self.whole["labels"].merge(self.tables["data"][["split", "language"]])
        for split in distinct(labels[labels["count"].between(1, self.min_count - 1)], "split"):
            self._round_guessing(split, where(labels, split=split).groupby("language")["count"].sum())
            note = f"The {split} scores of guessing are rounded to steps of {self.min_count} labels."
            dropped = False
            for table in ("scores", "curves"):
                by_class = self.tables[table]["metric"].map(lambda metric: metric.endswith("answerable"))
                dropped |= self._drop(table, self._in_split(table, split) & by_class.astype(bool))
            self.said.append(("baselines", note + " Scores that count a small class are left out." * dropped))

    def _round_guessing(self, split: str, totals: pd.Series) -> None:
        """So coarsely that no small count can be worked out. A random guess's accuracy depends on no count."""
        rows = self.tables["baselines"]
        counted = (rows["baseline"] == "majority") | ((rows["baseline"] == "random") & (rows["metric"] != "accuracy"))
        counted &= rows["split"] == split
        step = self.min_count / rows["language"].map(totals).astype(float)
        rounded = ((rows["value"] / step).round() * step).clip(upper=1)  # NaN for the mean, which is taken anew.
        means = rounded.where(counted).groupby([rows["baseline"], rows["metric"]]).transform("mean")
        self.tables["baselines"] = rows.assign(value=rows["value"].mask(counted, rounded.fillna(means)))

    def _small_classes(self) -> None:
        labels = self.tables["labels"]
        counts = labels.groupby(["label", "split"])["count"].sum().unstack(fill_value=0)
        hidden = hidden_together(counts, self.min_count)
        self.shown_classes = [label for label in counts.index if label not in hidden]
        pooled = labels.assign(label=self._pooled(labels["label"]), language="all")
        self.tables["labels"] = pooled.groupby([*labels.columns.drop("count")], sort=False)["count"].sum().reset_index()
        unknown = self._drop("classes", ~self.tables["classes"]["label"].isin(self.shown_classes))
        self.tables["classes"] = self.tables["classes"].assign(predictions=math.nan)
        if hidden or unknown:
            note = (
                f"Classes that occur under {self.min_count} times in a split are pooled, with others where a total "
                "would give them away. They have no F1 here, so the worst class is the worst of those shown."
            )
            self.said.append(("classes", note))
        elif len(labels) < len(self.whole["labels"]):
            self.said.append(("classes", "Some class counts are left out."))

    def _pooled(self, labels: pd.Series) -> pd.Series:
        return labels.where(labels.isin(self.shown_classes), POOLED)

    def _small_confusions(self) -> None:
        """A matrix goes whole, since the rest of a row or a column would give one missing count away."""
        counts = self.tables["confusion"]
        if counts.empty:
            return
        counts = pool_confusions(counts, self.shown_classes, POOLED)
        counts = counts.groupby([*counts.columns.drop("count")], sort=False, dropna=False)["count"].sum().reset_index()
        self.tables["confusion"] = counts
        if self._drop("confusion", counts.groupby([*CELL, "split"])["count"].transform("min") < self.min_count):
            self.said.append(("confusion", f"Confusion matrices with a count under {self.min_count} are left out."))

    def _small_samples(self) -> None:
        few, tables = self.min_count, self.tables
        if self._drop("influence", tables["influence"]["n"] < few):
            self.said.append(("influence", f"Influence measured on under {few} examples is left out."))
        if self._drop("membership", tables["membership"][["members", "non_members"]].min(axis=1) < few):
            self.said.append(("membership", f"Membership scores on under {few} examples are left out."))
        if len(tables["data"]) < len(self.whole["data"]):  # These sizes are sums over languages.
            tables["membership"] = tables["membership"].assign(members=math.nan, non_members=math.nan)
        # Corpora are taken in the training languages, and their means are over all pairs.
        hidden = set(distinct(self.whole["data"], "language")) - set(distinct(tables["data"], "language"))
        pairs = tables["compression"]
        if (pairs["sentences"] < few).any() or pairs[["language_a", "language_b"]].isin(hidden).any(axis=None):
            tables["compression"], tables["retrieval_curves"] = pairs[:0], tables["retrieval_curves"][:0]
            self.said.append(("compression", "Compression is left out: a corpus or one of its languages is small."))

    def _own_notes(self, classes: pd.DataFrame) -> Iterator[dict[str, object]]:
        yield from audit_notes(self.whole["audit"])
        yield from run_notes(self.whole["runs"], classes)

    def _notes(self) -> None:
        """Warnings about runs are written anew. The others may name files, labels and counts."""
        classes = self.whole["classes"]
        known = {note["note"] for note in self._own_notes(classes)}
        notes = list(self._own_notes(classes.assign(label=self._pooled(classes["label"]))))
        if others := len(set(self.whole["notes"]["note"]) - known):
            self.said.append(("notes", f"{others} warning(s) about the data are left out. Ask the study's owner."))
        # So that a table which is passed on alone still says why it differs from the study's own.
        notes += [{"task": self.name, "note": note} for topic, note in self.said if topic in ("languages", "classes")]
        self.tables["notes"] = pd.DataFrame(notes).reindex(columns=self.whole["notes"].columns)
