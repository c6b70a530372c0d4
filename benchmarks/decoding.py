"""Score a finished run's test texts beside those of greedy decoding, and count BLEU with and without case."""

import argparse

import pandas as pd
from sacrebleu.metrics import BLEU

from dpsweep.analysis.rows import read_predictions
from dpsweep.exports.finished import Finished
from dpsweep.study.model import Compute
from dpsweep.tasks.inputs import Inputs
from dpsweep.training.device import open_runtime
from dpsweep.training.writing import Decoding, last_prompts, write_after


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="its name, or its folder")
    model = (run := Finished.find(parser.parse_args().run)).model()
    rows = pd.read_parquet(run.train.with_name("test") / "examples.parquet")
    prompts = last_prompts(Inputs.of(model.task.encode(rows, model.tokenizer, model.settings)), range(len(rows)))
    with open_runtime(Compute(), gradients=False) as runtime:
        greedy = write_after(
            model.network.to(runtime.device), prompts, Decoding(model.settings.max_new_tokens), runtime
        )
    stored = read_predictions(run.folder.with_name("evaluate"))["prediction"].tolist()
    for name, texts in {"Greedy": greedy, f"{model.settings.beams} beams": stored}.items():
        cases = rows.assign(text=texts).groupby(["prompt", "text"])["completion"].agg(list)
        references = pd.DataFrame(cases.tolist(), dtype=object).T.to_numpy().tolist()
        # The E2E challenge's script lowers the case.
        lowered = BLEU(lowercase=True).corpus_score([text for _, text in cases.index], references)
        scores = ", ".join(f"{metric} {100 * value:.1f}" for metric, value in model.task.score(rows, texts).items())
        print(f"{name}: {scores}; in lower case {lowered}")


if __name__ == "__main__":
    main()
