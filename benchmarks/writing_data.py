"""Write the files behind the measurements in docs/guides/generation.md into the current folder."""

import argparse
from pathlib import Path

import pandas as pd

_INTENTS = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("banking77", type=Path, help="its train.csv (Casanueva et al. 2020)")
    parser.add_argument("abstracts", type=Path, help="medical_tc_test.csv (Schopf et al. 2023)")
    options = parser.parse_args()

    questions = pd.read_csv(options.banking77)
    intents = questions["category"].drop_duplicates().sort_values().sample(_INTENTS, random_state=0)
    (questions := questions[questions["category"].isin(intents)]).to_csv("tickets.csv", index=False)

    def turns(text: str, intent: str) -> list[dict[str, str]]:
        said = {"system": "Route it.", "user": text, "assistant": f"Sent to the {intent.replace('_', ' ')} team."}
        return [{"role": role, "content": content} for role, content in said.items()]

    chats = pd.DataFrame({"messages": list(map(turns, questions["text"], questions["category"]))})
    chats.to_json("chats.jsonl", orient="records", lines=True)

    # Each abstract begins with its title.
    parts = pd.read_csv(options.abstracts)["medical_abstract"].drop_duplicates().str.split(". ", n=1, regex=False)
    titles = pd.DataFrame({"article": parts.str[1], "summary": parts.str[0]}).dropna()
    titles.assign(article="Write a title: " + titles["article"]).to_csv("titles.csv", index=False)


if __name__ == "__main__":
    main()
