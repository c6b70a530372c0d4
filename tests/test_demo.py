import runpy

from dpsweep.data.sources.storage import SAMPLE
from dpsweep.study.load import workflow_root


def test_the_hotel_messages_are_those_that_their_script_writes():
    written = dict(runpy.run_path(str(workflow_root() / "benchmarks/hotel_sample.py"))["sample_files"]())
    assert written == {file.name: file.read_text(encoding="utf-8") for file in (SAMPLE / "hotel").iterdir()}
