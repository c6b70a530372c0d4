"""Any data set of the Hugging Face Hub: downloaded once into the data folder, then read like own files."""

import sys
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from dpsweep.data.columns import Roles
from dpsweep.data.division import USUAL_SPLITS
from dpsweep.data.finding.examples import read_examples
from dpsweep.data.row_reader import NoExamples
from dpsweep.data.sources.download import locked_download
from dpsweep.errors import UserError, suggest
from dpsweep.files import atomic, hash_value, read_json, write_json
from dpsweep.study.model import Split
from dpsweep.study.names import slug


def _has_labels(path: Path, roles: Roles) -> bool:
    """Hidden labels are published as -1, as blanks, or as one placeholder in every row."""
    try:
        examples, _ = read_examples(path, roles)
    except NoExamples:
        return False
    return roles.reader.shows_targets(examples)


class HubData(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    repository: str
    config: str | None = None
    revision: str | None = None
    names: dict[Split, str] = {}
    """The data set's own names for our splits, where they are not the usual ones."""

    def _receipt(self, data_dir: Path) -> Path:
        """This file is written last, so that a download counts only when it is whole."""
        release = hash_value([self.repository, self.config, self.revision])[:8]
        return data_dir / "hub" / f"{slug(self.repository.replace('/', '--'))}-{release}" / "download.json"

    def _files(self, data_dir: Path) -> dict[str, Path]:
        receipt = self._receipt(data_dir)
        return {name: receipt.with_name(file) for name, file in read_json(receipt)["splits"].items()}

    def commit(self, data_dir: Path) -> str:
        return str(read_json(self._receipt(data_dir))["commit"])

    def is_fetched(self, data_dir: Path) -> bool:
        return self._receipt(data_dir).is_file() and all(path.is_file() for path in self._files(data_dir).values())

    def fetch(self, data_dir: Path) -> None:
        if self.is_fetched(data_dir):
            return
        receipt = self._receipt(data_dir)
        by_hand = "Check the name, config and revision, or save the data as files and name those in the study"
        with locked_download(receipt, f"hf://datasets/{self.repository}", by_hand):
            if not self.is_fetched(data_dir):
                self._download(receipt)

    def _download(self, receipt: Path) -> None:
        import datasets
        from huggingface_hub import HfApi

        print(f"Downloading hf://datasets/{self.repository}", file=sys.stderr)
        commit = HfApi().dataset_info(self.repository, revision=self.revision).sha
        receipt.unlink(missing_ok=True)
        files = {}
        for name, rows in datasets.load_dataset(self.repository, self.config, revision=commit).items():
            files[str(name)] = f"{slug(str(name))}.parquet"
            with atomic(receipt.with_name(files[str(name)])) as temporary:
                rows.to_parquet(temporary)  # It keeps the features, and with them the names of the labels.
        write_json(receipt, {"repository": self.repository, "config": self.config, "commit": commit, "splits": files})

    def usable_splits(self, roles: Roles, data_dir: Path, with_test: bool) -> tuple[dict[str, Path], list[str]]:
        """Give the file of each of our splits that the data set has with labels, and notes on those that it lacks."""
        offered = self._files(data_dir)
        found: dict[str, Path] = {}
        for ours, name in self.names.items():
            if name not in offered:
                raise UserError(f"{self.repository} has no split '{name}' (hub_splits). {suggest(name, offered)}")
            if ours != "train" and not _has_labels(offered[name], roles):
                raise UserError(f"{self.repository} hides the labels of '{name}'. Remove it from hub_splits.")
            found[ours] = offered[name]
        free = {name.casefold(): path for name, path in offered.items() if name not in self.names.values()}
        notes = []
        for split, usual in USUAL_SPLITS.items():
            if split in found or (split == "test" and not with_test):
                continue
            path = next((free[name] for name in usual if name in free), None)
            if path and (split == "train" or _has_labels(path, roles)):
                found[split] = path
            elif split == "train":
                raise UserError(
                    f"{self.repository} has no split named train, only: {', '.join(offered)}. "
                    "Choose one with hub_splits: {train: NAME}."
                )
            else:
                lack = f"has no labels in its {split} split" if path else f"has no {split} split"
                notes.append(f"{self.repository} {lack}, so one was held out of train.")
        return found, notes
