"""A job's identity covers all that decides its result, and nothing else. Each direction is tested by mutation."""

import cProfile
import importlib
from pathlib import Path

import pytest

from dpsweep import code_digest
from dpsweep.engine.execute import execute
from dpsweep.planning.graph import Graph
from dpsweep.registry import row_reader, task_kind
from dpsweep.study import automatic, settings
from dpsweep.study.load import load_study
from support.studies import write_study

TRAIN, DATA = "runs/pos_tiny_last1_eps8_lr0.01_seed1/train", "data/pos/train"


@pytest.fixture
def identities(tmp_path, model):
    """Gives the code and the settings of these jobs as they are now."""
    study = write_study(tmp_path, model, strategies=["last1"], training={"optimizer": "auto", "feature_length": 8})

    def now(*folders):
        graph = Graph(*load_study(study))
        return [(job.code, job.settings) for job in map(graph.job_of, folders)]

    return now


@pytest.mark.parametrize(
    ("folder", "file", "old", "new"),
    [
        (TRAIN, "study/settings.py", "return int(match[1])", "return 1 + int(match[1])"),
        (TRAIN, "study/automatic.py", "math.ceil(10 * records", "math.ceil(20 * records"),
        (TRAIN, "training/optimizer.py", '_HEAD = ("head.", ', '_HEAD = ("body.", '),
        (TRAIN, "training/optimizer.py", "import adam\n", "import adamax as adam\n"),
        *((TRAIN, file, None, None) for file in ("privacy/noise.py", "gradients/terms.py", "tasks/kinds/tagging.py")),
        ("plans/pos_tiny_eps8", "study/grid.py", "self.epsilon != math.inf", "self.epsilon < 100"),
        (DATA, "data/prepare.py", 'by == "record"', 'by == "row"'),
    ],
)
def test_code_that_decides_a_result_counts(identities, edit_code, folder, file, old, new):
    before = identities(folder)
    edit_code(file, old, new)
    assert identities(folder) != before


def test_what_auto_stands_for_counts_by_its_value(identities, monkeypatch):
    before = identities(TRAIN)
    monkeypatch.setattr(automatic, "_HEAD_ADAM_RATE", 1.0)
    assert identities(TRAIN) != before


def test_the_defaults_that_a_runs_record_leaves_out_never_change():
    """With another default, a finished run would pass for one that was trained with it."""
    defaults = [settings.Training.model_fields[key].default for key in settings._ADDED_KEYS[:7]]
    assert defaults == ["first", None, 0.0, "random", None, [], 64]


def test_wording_and_code_that_is_not_run_do_not_count(identities, edit_code):
    before = identities(TRAIN, DATA)
    for change in [
        ("data/prepare.py", "and this study does not use them", "and stay unused"),
        ("data/prepare.py", '"are not set aside"', '"were not put aside"'),
        ("data/prepare.py", "it kept none in training", "it kept nobody"),
        ("data/notes.py", "which can raise their scores", "which may flatter them"),
        ("tasks/kinds/tagging.py", "which were converted to BIO", "now BIO"),
        ("study/settings.py", "is no strategy", "is unknown"),
        ("study/settings.py", "    fairness: bool = True\n", "    fairness: bool = True\n    colour: str = ''\n"),
        ("training/optimizer.py", "# As usual,", "# As always,"),
        ("training/optimizer.py", "\nclass Optimizer", "\nUNUSED = 1\ndef unused(): ...\nclass Optimizer"),
        *((file,) for file in ("progress.py", "files.py", "tasks/kinds/qa.py", "cli/run.py", "report/page.py")),
    ]:
        edit_code(*change)
    assert identities(TRAIN, DATA) == before
    for file in ("metrics/bootstrap.py", "data/prepare.py"):
        edit_code(file)
    assert identities(TRAIN) == before[:1]


SOURCE = '''
TABLE = {}
def enter(function): TABLE[function.__name__] = function
@enter
def double(x): return 2 * x
def f(x):
    """Words."""
    name, problem = None, None
    if x > 1:
        said = f"{x} is large"
        raise ValueError(said)
    name = "double"
    return TABLE[name](x)
'''


def test_a_digest_follows_tables_and_text_that_is_used_and_is_the_same_under_every_python(tmp_path, monkeypatch):
    monkeypatch.setattr(code_digest, "PACKAGE", tmp_path)
    changes = [("", ""), ("is large", "is big"), ("x > 1", "x > 2"), ("2 * x", "3 * x"), ('"double"', '"triple"')]
    for number, change in enumerate(changes):
        (tmp_path / f"variant{number}.py").write_text(SOURCE.replace(*change))
    first, reworded, *changed = (code_digest.code_digest(f"dpsweep.variant{number}.f") for number in range(5))
    assert first == reworded and first not in changed
    assert first == "v2-2d21e366d59a8611"  # As Python 3.11, 3.12 and 3.13 all give it.


def test_a_stored_digest_gives_way_to_an_edit_and_to_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(code_digest, "PACKAGE", tmp_path)
    monkeypatch.setenv("DPSWEEP_CACHE_DIR", str(tmp_path / "cache"))

    def summary(source):
        (tmp_path / "edited.py").write_text(source)
        return code_digest._parse.__wrapped__("dpsweep.edited")

    first = summary(SOURCE)
    (stored,) = tmp_path.glob("cache/code/*")
    assert summary(SOURCE) == first != summary(SOURCE.replace("x > 1", "x > 2"))
    stored.write_bytes(stored.read_bytes()[:50])
    assert summary(SOURCE) == first


def test_every_function_that_a_job_calls_is_in_its_digest(tmp_path, model):
    """The interpreter's own record of calls is set against what the digest finds by reading."""
    study = write_study(tmp_path, model, strategies=["last1", "head"], training={"steps": 1})
    graph, package, missed = Graph(*load_study(study)), str(code_digest.PACKAGE), set()
    exempt = ("engine.", "stages.", "sweep.sweep", "registry", *code_digest.PLUMBING, *code_digest.SETTINGS)
    exempt += ("data.notes",)
    # After the function, a job checks that its data is still what its identity says.
    checks = ("sweep.sources.data_content", "sweep.sources.model_content")
    kinds = [row_reader("tagging"), task_kind("tagging")]
    for job in (job for job in graph.jobs.values() if job.stage not in ("tabulate", "plot", "report")):
        starts = (job.function.replace(":", "."), *(f"{kind.__module__}.{kind.__name__}" for kind in kinds))
        starts += tuple(f"dpsweep.{check}" for check in checks if job.origin)
        covered = {name for start in starts for name in code_digest.code_run_by(start)}
        for module in (job.function.partition(":")[0], *job.imports):
            importlib.import_module(module)
        with cProfile.Profile() as calls:
            execute(job, tmp_path / graph.root)
        for code in (entry.code for entry in calls.getstats() if not isinstance(entry.code, str)):
            if code.co_filename.startswith(package) and (name := code.co_qualname.partition(".")[0])[0] != "<":
                module = ".".join(Path(code.co_filename).relative_to(package).with_suffix("").parts)
                if f"dpsweep.{module.removesuffix('.__init__')}.{name}" not in covered and not module.startswith(
                    exempt
                ):
                    missed.add(f"{job.stage}: {module}.{name}")
    assert not missed, "\n".join(sorted(missed))
