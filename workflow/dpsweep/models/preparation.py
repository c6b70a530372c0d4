"""What a mixed head needs of a model beside its layers. It is made once, when the model is fetched, from no data."""

from pathlib import Path

import numpy as np
import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

from dpsweep.errors import UserError
from dpsweep.models.backbones.base import Backbone, Weights
from dpsweep.models.contract import FILES, Contract, read_contract
from dpsweep.models.letters import BUCKETS, spellings
from dpsweep.models.reader import Reader
from dpsweep.models.source import ModelSource, from_the_hub
from dpsweep.tasks.corpus import sentence_inputs
from dpsweep.tasks.tokenizer import Tokenizer

# A model wrote these, to be about nothing in particular. Only what they have in common is used.
_SENTENCES = (
    "Could you tell me when the office opens on Monday?",
    "The parcel came two days late, and the box was torn.",
    "She walked home along the river after the concert.",
    "Prices rose by three percent last year, the ministry said on Friday.",
    "I really liked it, though the ending was a little slow.",
    "how do i change my password",
    "The samples were heated for ten minutes and then weighed again.",
    "Two children are playing with a dog in the garden.",
    "Thanks a lot, that was exactly what we needed!",
    "The court held that the contract had never been valid.",
    "He has had a cough and a mild fever since the weekend.",
    "Our team lost again, and nobody seems to know why.",
    "Add the onions, stir well, and let the sauce simmer until it thickens.",
    "The program stops with an error whenever a file is missing.",
    "It was built in 1874, and is now a museum of local history.",
    "We should have left earlier, because the roads were full and the children, who had not slept, soon grew tired.",
)


def _dense_layer(name: str, folder: Path) -> Weights:
    if not (file := folder / "model.safetensors").is_file():
        raise UserError(f"'{name}' has no {folder.name}/{file.name}. Save it again with sentence-transformers.")
    weights = load_file(file)
    return {"weight": (weight := weights["linear.weight"]), "bias": weights.get("linear.bias", 0 * weight[:, 0])}


def prepare_reader(source: ModelSource, revision: str | None, encoder: Backbone, tokenizer: Tokenizer) -> Reader:
    """With fewer `layers`, only the prompt and the length of the model's contract still hold."""
    if not (files := Path(source.name)).is_absolute():
        with from_the_hub(source.name):
            files = Path(snapshot_download(source.name, revision=revision, allow_patterns=FILES))
    contract, folders = read_contract(source.name, files)
    if source.layers:
        contract, folders = Contract(prefix=contract.prefix, length=contract.length), []
    contract.prefix = contract.prefix if source.prefix is None else source.prefix
    tokenizer.contract, weights = contract, {"spellings": spellings(tokenizer.backend, encoder.shape.vocabulary)}
    if tokenizer.prefix and not contract.pools_prefix:
        contract.unpooled = tokenizer.single.around([])[2] + len(tokenizer.prefix)
    for number, folder in enumerate(folders):
        layer = _dense_layer(source.name, files / folder)
        weights |= {f"dense.{number}.{part}": weight.float() for part, weight in layer.items()}
    reader = Reader(encoder, weights)
    reader.contract = contract
    windows = sentence_inputs(_SENTENCES, tokenizer, encoder.shape.max_length or 64, tokenizer.prefix)
    sentence, middle, _ = reader.of_texts(reader.sums(encoder, windows, np.arange(len(windows)), len(windows)))
    reader.origin.copy_(torch.cat([sentence.mean(0), middle.mean(0), torch.zeros(BUCKETS)]))
    return reader
