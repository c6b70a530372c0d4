"""Score one finished run on its test prompts under several ways to decode, and under two ways to count BLEU."""

import argparse
import time
from itertools import zip_longest
from pathlib import Path

import pandas as pd
from sacrebleu.metrics import BLEU

from dpsweep.exports.finished import Finished
from dpsweep.study.model import Compute
from dpsweep.tasks.inputs import Inputs
from dpsweep.training.device import open_runtime
from dpsweep.training.writing import Decoding, last_prompts, write_after


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="its name, or its folder")
    parser.add_argument("--beams", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--prompts", type=int, help="score only so many, from a seeded sample")
    parser.add_argument("--texts", type=Path, help="a folder for what was written")
    options = parser.parse_args()
    model = (run := Finished.find(options.run)).model()
    rows = pd.read_parquet(run.train.with_name("test") / "examples.parquet")
    if options.prompts:
        rows = rows[rows["prompt"].isin(rows["prompt"].drop_duplicates().sample(options.prompts, random_state=0))]
    prompts = last_prompts(Inputs.of(model.task.encode(rows, model.tokenizer, model.settings)), range(len(rows)))
    for beams in options.beams:
        started = time.process_time()
        with open_runtime(Compute(), gradients=False) as runtime:
            decoding = Decoding(model.settings.max_new_tokens, beams)
            texts = write_after(model.network.to(runtime.device), prompts, decoding, runtime)
        cases = rows.assign(text=texts).groupby(["prompt", "text"])["completion"].agg(list)
        references = list(zip_longest(*cases))
        # The E2E challenge's script lowers the case.
        lowered = BLEU(lowercase=True).corpus_score([text for _, text in cases.index], references)
        scores = ", ".join(f"{name} {100 * value:.1f}" for name, value in model.task.score(rows, texts).items())
        print(f"{beams} beams: {scores}; in lower case {lowered}; {time.process_time() - started:.0f} s", flush=True)
        if options.texts:
            cases.to_csv(options.texts / f"beams-{beams}.csv")


if __name__ == "__main__":
    main()
