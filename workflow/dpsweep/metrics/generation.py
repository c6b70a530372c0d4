"""Scores of generated text, from sacreBLEU and Google's rouge-score, and how exposed a planted secret is."""

import re
from collections.abc import Sequence
from itertools import chain, zip_longest
from types import SimpleNamespace

import numpy as np

from dpsweep.metrics.answers import UNSPACED, split_words

ROUGES = {"rouge_1": "rouge1", "rouge_2": "rouge2", "rouge_l": "rougeL"}
_HAN = re.compile("[\u3400-\u4dbf\u4e00-\u9fff]")


def _tokenizer(references: str) -> str:
    """sacreBLEU's for the script of the references. Its usual one takes an unspaced sentence for a single word."""
    unspaced = len(UNSPACED.findall(references))
    if 5 * unspaced <= sum(map(str.isalpha, references)):
        return "13a"
    return "zh" if len(_HAN.findall(references)) > 0.95 * unspaced else "char"


def bleu(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """Corpus BLEU between 0 and 1. Each prediction has its own number of references."""
    from sacrebleu.metrics import BLEU

    scorer = BLEU(tokenize=_tokenizer("".join(chain.from_iterable(references))), force=True)
    return scorer.corpus_score(list(predictions), list(zip_longest(*references))).score / 100


def chrf(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """Corpus chrF between 0 and 1 (Popović 2015). It compares characters, and so needs no tokenizer."""
    from sacrebleu.metrics import CHRF

    return CHRF().corpus_score(list(predictions), list(zip_longest(*references))).score / 100


def rouge(predictions: Sequence[str], references: Sequence[str]) -> dict[str, np.ndarray]:
    """Each pair's F-measures, without stemming. The library's own tokenizer would drop every script but Latin."""
    from rouge_score.rouge_scorer import RougeScorer

    scorer = RougeScorer(list(ROUGES.values()), tokenizer=SimpleNamespace(tokenize=split_words))
    scores = list(map(scorer.score, references, predictions))
    return {ours: np.array([pair[theirs].fmeasure for pair in scores], dtype=float) for ours, theirs in ROUGES.items()}


def exposure(losses: np.ndarray, rival_losses: np.ndarray) -> np.ndarray:
    """In bits: log2 of the number of candidates, less log2 of a secret's rank among them (Carlini et al. 2019).

    A tie counts as half a place. A secret that was never seen has a mean of about 1.4, and a median of 1.
    """
    rivals = np.sort(rival_losses)
    ranks = 1 + (np.searchsorted(rivals, losses, "left") + np.searchsorted(rivals, losses, "right")) / 2
    return np.log2(len(rivals) + 1) - np.log2(ranks)
