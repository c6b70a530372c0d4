"""The jobs of one task with one model. This is where it is decided what depends on what."""

from functools import cached_property
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dpsweep.data import corpus_sources, sources
from dpsweep.data.columns import plain
from dpsweep.errors import UserError
from dpsweep.files import hash_value
from dpsweep.pipeline.analyses import add_analyses
from dpsweep.pipeline.sources import corpus_source, model_identity, model_source, task_sources
from dpsweep.pipeline.warm_start import add_warm_start, public_task
from dpsweep.privacy.ledger import Account
from dpsweep.study.automatic import for_strategy
from dpsweep.study.checks import check_pairing, check_release
from dpsweep.study.document import KeyPath
from dpsweep.study.grid import Cell, Pairing
from dpsweep.study.model import BILSTM
from dpsweep.study.names import slug
from dpsweep.study.settings import Corpus, StatedTraining, Windows

if TYPE_CHECKING:
    from dpsweep.pipeline.graph import Graph

# Marks a secret run whose training rows `limit` chose by record, which the first release could not.
BY_RECORD = {"limit_by": "record"}
_IN_THE_PLAN = {"epochs", "steps", "batch_size", "clip_norm", "centring"}


class PairingJobs:
    """Adds the jobs of one task with one model, and keeps the folders that the tables read."""

    def __init__(self, graph: "Graph", cells: list[Cell]) -> None:
        self.graph, self.cells, self.add = graph, cells, graph.add
        self.pairing: Pairing = cells[0].pairing
        self.settings, self.data_dir = self.pairing.settings, graph.study.data_folder
        self.sources = task_sources(self.pairing.task, self.pairing.task_keys, graph.document)
        self.strategies = list(dict.fromkeys(cell.strategy for cell in cells))
        check_pairing(self.pairing, self.sources.kind, self.strategies, graph.document)
        if self.pairing.task.release:
            check_release(self.pairing, cells, self.sources.splits, graph.document)
        self.source = model_source(self.pairing.model, self.data_dir)
        self.on_device = {"source": self.source, "compute": graph.study.compute.model_dump(exclude={"cluster"})}
        self.unit = self.settings.privacy.unit or ("group" if "group" in self.pairing.task.columns else "example")
        self.data: dict[str, str] = {}
        for split in self.sources.splits:
            self.data[split] = self._add_prepare(split)
        self.fetched = self._add_model()
        self.public = public_task(self)
        self.model = add_warm_start(self, self.public) if self.public else self.fetched
        self.encoded = {split: self._add_encode(split) for split in self.data}
        self._add_corpora()
        self.baselines = {weights: self._add_baseline(weights) for weights in ("pretrained", "random") if self.corpora}
        self.privacy = self.settings.privacy.model_copy(update={"unit": self.unit})
        self.plans = {
            (cell.name, variant): self._add_calibrate(cell, variant)
            for cell, variant in product(cells, self.pairing.trainings)
            if cell.budget.private
        }
        self.references = self._add_references() if self.settings.references and self.sources.kind != "qa" else {}
        self.runs: dict[str, str] = {}
        self.rows = {cell.name: self._add_cell(cell) for cell in cells}
        self.noisy_scores = self._add_noisy_scores() if self.pairing.task.release else None

    def keys_of(self, *keys: str | int) -> KeyPath:
        return self.pairing.keys_of(self.graph.document, *keys)

    def trainings(self, strategy: str) -> dict[str, StatedTraining]:
        """By variant."""
        kind, bilstm = self.sources.kind, self.pairing.model.name == BILSTM
        return {name: for_strategy(each, kind, strategy, bilstm) for name, each in self.pairing.trainings.items()}

    @property
    def own_data(self) -> bool:
        return any(source.dataset is None for sources in self.sources.splits.values() for source in sources)

    @property
    def limit_by(self) -> str | None:
        """How `limit` chooses among training rows of the user's own. The catalog's are public, and never change."""
        own = any(source.dataset is None for source in self.sources.splits["train"])
        return self.pairing.task.limit_by if own and "train" in self.pairing.task.limit else None

    @cached_property
    def account(self) -> Account:
        privacy, study = self.privacy, self.graph.study
        places = [source.hub.repository if source.hub else source.path for source in self.sources.splits["train"]]
        return Account(
            folder=study.compute.ledger_dir,
            study=study.name,
            names=[str(place) for place in places if place] + [f"name:{privacy.data_set}"] * bool(privacy.data_set),
            unit=f"group '{plain(self.pairing.task.columns['group'])}'" if self.unit == "group" else self.unit,
            delta=privacy.delta,
            total_epsilon=privacy.total_epsilon,
        )

    @property
    def subject(self) -> dict[str, Any]:
        """What the privacy statement needs to know beside the results."""
        names = {"task": self.pairing.task.name, "model": self.pairing.model.display_name, "kind": self.sources.kind}
        epsilons = {run.name: cell.budget.epsilon for cell in self.cells for run in cell.runs}
        public = [f"the task '{self.public.pairing.task.name}', for a warm start"] if self.public else []
        if alignment := self.settings.alignment:
            public.append(f"the parallel corpus '{alignment.corpus.name}', for the alignment loss")
        if any(each.head_start == "labels" for name in self.strategies for each in self.trainings(name).values()):
            public.append("the names of the labels, to start the head from")
        caveats = {
            "public_labels": self.pairing.task.public_labels or not self.own_data,
            "references": bool(self.references),
            "limit_by": self.limit_by,
        }
        return names | caveats | {"privacy": self.privacy, "epsilons": epsilons, "public": public}

    def _add_prepare(self, split: str) -> str:
        task, files = self.pairing.task, self.sources.splits[split]
        return self.add(
            "prepare",
            f"{slug(task.name)}_{split}",
            "data.prepare:prepare",
            f"data/{slug(task.name)}/{split}",
            settings={
                "kind": self.sources.kind,
                "labels": self.sources.labels,
                "columns": task.columns,
                **task.limit_of(split),
            },
            content={file.language: [file.dataset, sources.identity(file, self.data_dir)] for file in files},
            local={"sources": files, "data_dir": self.data_dir},
            inputs={} if split == "train" else {"train": self.data["train"]},
        )

    def _add_model(self) -> str:
        try:
            content = model_identity(self.source)
        except UserError as error:
            raise self.graph.document.error(self.pairing.model_keys, str(error)) from None
        name = f"{slug(Path(self.source.name).name)}-{hash_value(content)[:8]}"
        local = {"source": self.source, "cache_dir": self.graph.study.compute.cache_dir}
        return self.add("fetch", name, "models.fetch:fetch_model", f"models/{name}", content=content, local=local)

    def _add_encode(self, split: str) -> str:
        name, windows = self.pairing.name, self.settings.training.model_dump(include=set(Windows.model_fields))
        return self.add(
            "encode",
            f"{name}_{split}",
            "tasks.encode:encode",
            f"encoded/{name}/{split}",
            settings={"kind": self.sources.kind, "windows": windows},
            inputs={"train": self.data["train"], "data": self.data[split], "model": self.fetched},
        )

    def _add_corpora(self) -> None:
        compression, curve = self.settings.compression, self.settings.retrieval_curve
        self.layers = {"layers": sorted(compression.layers)} if compression else {}
        self.corpora = {
            corpus.name: self._add_corpus(corpus, f"corpus-{slug(corpus.name)}", "compression", "corpora", index)
            for index, corpus in enumerate(compression.corpora or () if compression else ())
        }
        self.curve = self._add_corpus(curve.corpus, "curve", "retrieval_curve", "corpus") if curve else None
        alignment = self.settings.alignment
        self.aligned = self._add_corpus(alignment.corpus, "alignment", "alignment", "corpus") if alignment else None

    def _add_corpus(self, corpus: Corpus, part: str, *keys: str | int) -> str:
        source = corpus_source(corpus, self.sources.splits["train"], self.keys_of(*keys), self.graph.document)
        name = self.pairing.name
        prepared = self.add(
            "prepare",
            f"{name}_{part}",
            "data.corpora:prepare_corpus",
            f"corpora/{name}/{part}",
            content=source.model_dump(exclude={"path", "files"})
            | {"text": corpus_sources.identity(source, self.data_dir)},
            local={"source": source, "data_dir": self.data_dir},
        )
        return self.add(
            "encode",
            f"{name}_{part}",
            "tasks.corpus:encode_corpus",
            f"encoded/{name}/{part}",
            settings={"max_length": self.settings.training.max_length},
            inputs={"corpus": prepared, "model": self.fetched},
        )

    def _add_baseline(self, weights: str) -> str:
        name = f"{self.pairing.name}_{weights}"
        vectors = self.add(
            "represent",
            name,
            "analysis.represent:represent",
            f"baselines/{name}/represent",
            settings=self.layers | {"random": weights == "random"},
            local=self.on_device,
            inputs={"model": self.fetched, "corpora": self.corpora},
        )
        return self.add(
            "measure",
            name,
            "analysis.measure:measure",
            f"baselines/{name}/measure",
            settings=self.layers,
            inputs={"corpora": self.corpora, "vectors": vectors},
        )

    def _add_references(self) -> dict[str, str]:
        """By the name of their rows among the baselines. The first is the same for every model of the task."""
        task, name, kind = slug(self.pairing.task.name), self.pairing.name, self.sources.kind
        tfidf = self.add(
            "reference",
            f"{task}_tfidf",
            "analysis.tfidf:tfidf",
            f"references/tfidf/{task}",
            settings={"kind": kind},
            inputs={"data": self.data},
        )
        if self.pairing.model.name == BILSTM:  # It has no pretrained layers to read the label names with.
            return {"tfidf": tfidf}
        training = next(iter(self.trainings("head").values()))
        reading = training.model_dump(include={"pooling", "feature_length", "max_length", "precision"})
        untrained = self.add(
            "untrained",
            name,
            "analysis.untrained:untrained",
            f"references/epsilon_0/{name}",
            settings={"kind": kind, "settings": reading},
            local=self.on_device | {"cached": "head" in self.strategies},
            inputs={"model": self.model, "data": self.data, "encoded": self.encoded},
        )
        return {"tfidf": tfidf, "epsilon_0": untrained}

    def _add_cell(self, cell: Cell) -> dict[str, str]:
        """Returns the folders that hold the cell's rows for the tables."""
        kind, folder = self.sources.kind, f"cells/{cell.name}"
        runs = self._add_training(cell)
        self.runs |= runs
        tests = {name: self._add_evaluate(name, run) for name, run in runs.items() if "test" in self.data}
        selection = self.add(
            "select",
            cell.name,
            "analysis.select:select",
            f"{folder}/select",
            settings={"kind": kind, "selection": self.settings.selection},
            inputs={"train": self.data["train"], "runs": runs},
        )
        scores = self.add(
            "score",
            cell.name,
            "analysis.score:score",
            f"{folder}/score",
            settings={"kind": kind, "fairness": self.settings.fairness},
            inputs={"selection": selection, "data": self.data, "runs": runs, "tests": tests},
        )
        if self.graph.study.compute.drop_unselected_weights:
            inputs = {"selection": selection, "runs": runs}
            self.add(
                "prune", cell.name, "analysis.prune:prune", f"{folder}/prune", inputs=inputs, after=[*tests.values()]
            )
        return {"score": scores} | add_analyses(self, cell, selection, list(runs.values()))

    def _add_training(self, cell: Cell) -> dict[str, str]:
        settings, seen = self.settings, ("train", "validation")
        inputs: dict[str, Any] = {
            "model": self.model,
            "data": {split: self.data[split] for split in seen},
            "encoded": {split: self.encoded[split] for split in seen},
        }
        shared: dict[str, Any] = {"kind": self.sources.kind, "strategy": cell.strategy, "unit": self.unit}
        if settings.influence:
            shared["checkpoints"] = (settings.influence.checkpoints, settings.influence.every)
        if settings.retrieval_curve:
            shared["curve_layer"], inputs["curve_corpus"] = settings.retrieval_curve.layer, self.curve
        if alignment := settings.alignment:
            # The corpus counts by its content, as an input, and not by its path.
            shared["alignment"] = alignment.model_dump() | {"corpus": alignment.corpus.name}
            inputs["alignment_corpus"] = self.aligned
        if cell.tuned_by:
            source, selection = f"cells/{cell.tuned_by}/tune", {"selection": f"cells/{cell.tuned_by}/select"}
            inputs["tuned"] = self.add("tune", cell.tuned_by, "analysis.select:tune", source, inputs=selection)
        folders, charged = {}, cell.budget.private and self.privacy.randomness == "secret"
        trainings, local = self.trainings(cell.strategy), self.on_device | {"shown_metric": settings.selection.metric}
        for run in cell.runs:
            variants = {name: each for name, each in trainings.items() if run.variant in (None, name)}
            own: dict[str, Any] = {"seed": run.seed, "variants": variants}
            if not cell.tuned_by:
                own["choice"] = {"learning_rate": run.learning_rate, "variant": run.variant}
            if any(each.keep == "best" for each in variants.values()):
                own["metric"] = settings.selection.metric
            plans = {name: self.plans[cell.name, name] for name in variants if cell.budget.private}
            folders[run.name] = self.add(
                "train",
                run.name,
                "training.train:train",
                f"runs/{run.name}/train",
                settings=shared | own,
                content=BY_RECORD if charged and self.limit_by == "record" else {},
                local=local | ({"account": self.account, "name": run.name} if charged else {}),
                inputs=inputs | {"plans": plans},
            )
        return folders

    def _add_calibrate(self, cell: Cell, variant: str) -> str:
        """Strategies share a plan, unless the settings mean something else for one of them."""
        budget, length = cell.budget, self.trainings(cell.strategy)[variant].model_dump(include=_IN_THE_PLAN)
        shared = length == self.pairing.trainings[variant].model_dump(include=_IN_THE_PLAN)
        name = (f"{self.pairing.name}_{budget.name}" if shared else cell.name) + (
            f"_{slug(variant)}" if variant else ""
        )
        privacy = self.privacy.model_dump(exclude={"total_epsilon", "data_set"})
        return self.add(
            "calibrate",
            name,
            "training.calibrate:calibrate",
            f"plans/{name}",
            settings={"kind": self.sources.kind, "budget": budget, "settings": length, "privacy": privacy},
            inputs={"train": self.data["train"]},
        )

    def _add_noisy_scores(self) -> str:
        ((name, run),) = self.runs.items()
        return self.add(
            "noisy_scores",
            name,
            "analysis.noisy_scores:noisy_scores",
            f"runs/{name}/noisy_scores",
            settings={"epsilon": self.cells[0].budget.epsilon},
            local={"account": self.account, "name": name},
            inputs={split: self.data[split] for split in ("train", "test")}
            | {"run": run, "predictions": f"runs/{name}/evaluate"},
        )

    def _add_evaluate(self, name: str, run: str) -> str:
        test = {"data": self.data["test"], "encoded": self.encoded["test"]}
        return self.add(
            "evaluate",
            name,
            "training.evaluate:evaluate",
            f"runs/{name}/evaluate",
            local=self.on_device,
            inputs={"model": self.model, "train": self.data["train"], "run": run, **test},
        )
