# The folders of the results, and the input functions. Each takes the `Scope` of a job, and gives None for an input
# that the study lacks.

from dpsweep.engine.job import PAGE
from dpsweep.study.load import workflow_root
from dpsweep.study.names import slug
from dpsweep.sweep.setup import suffix
from dpsweep.sweep.sweep import CELL_NAME, RUN_NAME, SETUP_NAME

ALONE = len(workflow.included_stack) == 2
ENVIRONMENT = workflow_root() / "envs" / "environment.yaml"

TRAINING_DATA = "data/{task}/train"
CELL = f"cells/{CELL_NAME}"
RUN = f"runs/{RUN_NAME}"
SELECTED_RUN = "runs/{run}"


def everything(wildcards):
    attached = [report(path, category=category) for category, path in launch.attachments]
    return [*map(launch.result, launch.graph.targets), *attached]


def pretrained_model(scope):
    return scope.setup.fetched


def start_model(scope):
    return "warm/{task}_{model}" if scope.setup.public else pretrained_model


def data_splits(scope):
    return scope.setup.data


def encoded_splits(scope):
    return scope.setup.encoded


def analysed_corpora(scope):
    return scope.setup.analysed


def encoded_corpus(part):
    return lambda scope: f"encoded/{SETUP_NAME}/{part}" if part in scope.setup.corpora else None


def encoder_of_centres(scope):
    return scope.setup.judge_fetched if scope.setup.chooses_rows else None


def privacy_plans(scope):
    """A tuned run's variant is not known beforehand, so it takes the plans of all."""
    cell, own = scope.cell, scope.run.variant
    variants = [name for name in cell.setup.trainings if cell.budget.private and own in (None, name)]
    return {name: scope.setup.plans[cell.name, name] for name in variants}


def tuned_choice(scope):
    return f"cells/{scope.cell.tuned_by}/tune" if scope.run.tuned else None


def ranked_trials(scope):
    """`select` waits for all of a cell's runs, so it cannot choose a rate for some of them."""
    return f"{CELL}/compare" if scope.cell.tuned_by else f"{CELL}/select"


def validation_to_score(scope):
    return "data/{task}/validation" if scope.setup.selects_by_added_metric else None


def of_runs(scope, part):
    """Take one part of all runs of a cell, or for a run's job of those up to that run."""
    runs = scope.cell.runs
    last = runs.index(scope.run) if scope.wildcards.get("seed") else len(runs)
    return {run.name: f"runs/{run.name}/{part}" for run in runs[: last + 1]}


def cell_runs(scope):
    return of_runs(scope, "train")


def cell_trials(scope):
    return {run.name: f"runs/{run.name}/train" for run in scope.cell.trials}


def cell_tests(scope):
    return of_runs(scope, "evaluate") if "test" in data_splits(scope) else {}


def cell_samples(scope):
    return of_runs(scope, "synthesize") if scope.setup.samples else {}


def early_curves(scope):
    wanted = scope.setup.settings.retrieval_curve and scope.sweep.drops_analysed(scope.setup)
    return of_runs(scope, "curve") if wanted else None


def last_sift(scope):
    return f"runs/{scope.cell.runs[-1].name}/sift" if scope.sweep.sifts(scope.setup) else None


def last_analyses(scope):
    return cell_rows(scope.cell, scope.setup) if scope.sweep.drops_analysed(scope.setup) else None


def with_held_out(splits, wanted=lambda settings: True):
    """Take the training split, and if it is `wanted` the test one, or else the validation one."""

    def folders(scope):
        found, held_out = splits(scope), wanted(scope.setup.settings)
        return {"train": found["train"]} | ({"held_out": found.get("test", found["validation"])} if held_out else {})

    return folders


def explains_examples(settings):
    return settings.influence.test_examples or settings.influence.test_ids


def per_setup(folders):
    return lambda scope: {setup.name: found for setup in scope.sweep.setups if (found := folders(setup)) is not None}


def references(setup):
    owners = {"tfidf": slug(setup.task.name), "epsilon_0": setup.name}
    return {name: f"references/{name}/{owners[name]}" for name in setup.references}


def untuned_models(setup):
    kinds = ("pretrained", "random") if setup.analysed else ()
    return {weights: f"baselines/{setup.name}_{weights}/measure" for weights in kinds}


def cell_rows(cell, setup):
    """Give the folders that hold the cell's rows for the tables."""
    settings = cell.setup.settings
    wanted = {f"canaries{suffix(name)}": settings.audit and cell.budget.private for name in cell.setup.trainings}
    wanted |= {
        "score": True,
        "measure": settings.compression and settings.compression.corpora,
        "curve": settings.retrieval_curve,
        "influence": settings.influence,
        "membership": settings.audit and settings.audit.membership_examples,
        "exposure": cell.setup.task.exposure,
        "judge": setup.judged,
    }
    folders = {part: f"cells/{cell.name}/{part}" for part, asked in wanted.items() if asked}
    if wanted["measure"] and setup.stays_pretrained(cell):
        folders["measure"] = untuned_models(setup)["pretrained"]
    return folders


def task_data(scope):
    return {setup.task.name: setup.data for setup in scope.sweep.setups}
