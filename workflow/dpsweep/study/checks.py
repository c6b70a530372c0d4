"""Settings that are each valid alone but cannot hold together."""

from collections.abc import Iterable
from itertools import product

from dpsweep.registry import task_kind
from dpsweep.study.automatic import for_strategy
from dpsweep.study.document import Document
from dpsweep.study.grid import Cell, StatedSetup
from dpsweep.study.model import BILSTM
from dpsweep.study.settings import SPECIAL_TOKENS, Windows


def _check_head(setup: StatedSetup, kind: str, strategy: str, variant: str, document: Document) -> None:
    settings = setup.settings
    training = for_strategy(setup.trainings[variant], kind, strategy, setup.model.name == BILSTM)

    def refuse(problem: str, key: str) -> None:
        in_variant = variant and key in settings.variants[variant].model_fields_set
        keys = ("variants", variant, key) if in_variant else ("training", key) if hasattr(training, key) else (key,)
        raise document.error(setup.keys_of(document, *keys), problem)

    scaled = {"centring": training.centring, "balancing": training.balancing, "features": training.features == "mixed"}
    for key in (key for key, used in scaled.items() if used and not training.feature_length):
        refuse("this needs features of a known length. Add 'feature_length: 8'.", key)
    if training.pairs == "apart" and training.features != "mixed":
        refuse("only a mixed head reads the two texts apart. Add 'features: mixed', or remove this key.", "pairs")
    for problem, key in task_kind(kind).problems(training, strategy):
        refuse(problem, key)
    for key in ("learning_rates", "non_private_learning_rates"):
        if "auto" not in (getattr(settings, key) or ()):
            continue
        if training.optimizer == "sgd" and not (strategy == "head" and training.feature_length):
            problem = "with SGD, 'auto' needs the strategy 'head' and a 'feature_length'. List rates, or use AdamW."
            raise document.error(setup.keys_of(document, key), problem)
        if settings.selection.tune_at and key == "learning_rates":
            problem = "the rate 'auto' differs between budgets, so none can be reused. Remove one of the two."
            raise document.error(setup.keys_of(document, "selection", "tune_at"), problem)


def check_setup(setup: StatedSetup, kind: str, strategies: Iterable[str], document: Document) -> None:
    settings, training = setup.settings, setup.settings.training

    def refuse(problem: str, *keys: str) -> None:
        raise document.error(setup.keys_of(document, *keys), problem)

    if training.max_length < 2 * SPECIAL_TOKENS:
        refuse(f"leaves no room for text. Use at least {2 * SPECIAL_TOKENS}.", "training", "max_length")
    for strategy, name in product(strategies, setup.trainings):
        _check_head(setup, kind, strategy, name, document)
    generates = task_kind(kind).generates
    if generates and setup.model.name == BILSTM:
        raise document.error(setup.model_keys, "a BiLSTM cannot generate. Choose a decoder such as distilgpt2.")
    if setup.model.head and task_kind(kind).readout != "span":
        problem = "only a model that answers questions can keep its head. Remove this key."
        raise document.error((*setup.model_keys, "head"), problem)
    if setup.task.exposure and not generates:
        problem = "only a model that generates can recite a secret. For other kinds, use 'audit'."
        raise document.error((*setup.task_keys, "exposure"), problem)
    if "synthesis" in setup.task.model_fields_set and not task_kind(kind).draws_labels:
        raise document.error((*setup.task_keys, "synthesis"), "only the kind 'synthesis' takes this key. Remove it.")
    for name, variant in settings.variants.items():
        for key in sorted(variant.model_fields_set & Windows.model_fields.keys()):
            refuse("variants share one encoding. Set this under 'training'.", "variants", name, key)
    if settings.compression:
        names = [corpus.name.casefold() for corpus in settings.compression.corpora or ()]
        if not names:
            refuse("missing. List parallel corpora, such as [ntrex].", "compression", "corpora")
        if len(set(names)) < len(names):
            refuse("two corpora have the same name. Rename or remove one.", "compression", "corpora")
    influence = settings.influence
    if influence and not (influence.tuples or influence.test_examples or influence.test_ids):
        refuse("there is nothing to measure. Set 'tuples', 'test_examples' or 'test_ids'.", "influence")
    if settings.selection.tune_seeds and settings.selection.policy == "top_runs":
        refuse("'top_runs' ranks every rate with every seed. Remove one of the two.", "selection", "tune_seeds")
    if settings.privacy.total_epsilon and settings.privacy.randomness == "seeded":
        refuse("no budget holds with seeded noise. Remove one of the two.", "privacy", "total_epsilon")
    if settings.privacy.unit == "group" and "group" not in setup.task.columns:
        refuse(f"task '{setup.task.name}' names no group column. Add 'columns: {{group: ...}}'.", "privacy", "unit")


def check_release(setup: StatedSetup, cells: list[Cell], splits: Iterable[str], document: Document) -> None:
    """A release is one run that nothing chose, and has test people to be scored on."""
    task, privacy, runs = setup.task, setup.settings.privacy, sum(len(cell.runs) for cell in cells)
    problem = None
    if runs > 1:
        problem = f"a release is one run, not {runs:,}. Keep one strategy, epsilon, learning rate, seed and variant."
    elif not (cells[0].budget.private and cells[0].budget.epsilon):
        problem = "a release needs a finite epsilon. Write one, as in 'epsilons: [3]'."
    elif privacy.randomness != "secret":
        problem = "seeded noise protects nothing. Under privacy, write 'randomness: secret'."
    elif any(training.keep == "best" for training in setup.trainings.values()):
        problem = "'keep: best' would let the validation rows shape the model. Write 'keep: last'."
    elif "test" not in splits:
        problem = "there is no test data to score. Name a test file, or give 'test' a share under split."
    elif task.exposure:
        problem = "the model would be trained on made-up secrets. Remove 'exposure'."
    elif task.limit.keys() - {"validation"}:
        problem = "with 'limit', who is used depends on the size of the data. Remove it."
    if problem:
        raise document.error((*setup.task_keys, "release"), problem)
