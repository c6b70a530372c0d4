"""The public data sets that a study can name, and the release of each."""

from dataclasses import dataclass, field
from typing import Literal

from dpsweep.data.sources.checksums import SHA256
from dpsweep.data.sources.storage import CatalogFile, HubSplit
from dpsweep.study.model import SPLITS

UPOS = tuple("ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split())  # noqa: SIM905
NLI = ("entailment", "neutral", "contradiction")
ENTITIES = ("O", "B-PER", "I-PER", "B-ORG", "I-ORG", "B-LOC", "I-LOC")
HOTEL_SLOTS = ("O", "B-PER", "I-PER", "B-CITY", "I-CITY", "B-DAY", "B-ROOM", "I-ROOM")
HOTEL_INTENTS = (
    "airport_transfer", "book_a_room", "cancel_a_booking", "change_the_dates", "housekeeping", "late_arrival",
    "lost_property", "noise", "parking", "send_the_invoice", "something_is_broken", "wrong_charge",
)  # fmt: skip
# Banking77's (Casanueva et al. 2020), spelt as in its files.
INTENTS = tuple(
    """
    activate_my_card age_limit apple_pay_or_google_pay atm_support automatic_top_up
    balance_not_updated_after_bank_transfer balance_not_updated_after_cheque_or_cash_deposit beneficiary_not_allowed
    cancel_transfer card_about_to_expire card_acceptance card_arrival card_delivery_estimate card_linking
    card_not_working card_payment_fee_charged card_payment_not_recognised card_payment_wrong_exchange_rate
    card_swallowed cash_withdrawal_charge cash_withdrawal_not_recognised change_pin compromised_card
    contactless_not_working country_support declined_card_payment declined_cash_withdrawal declined_transfer
    direct_debit_payment_not_recognised disposable_card_limits edit_personal_details exchange_charge exchange_rate
    exchange_via_app extra_charge_on_statement failed_transfer fiat_currency_support get_disposable_virtual_card
    get_physical_card getting_spare_card getting_virtual_card lost_or_stolen_card lost_or_stolen_phone
    order_physical_card passcode_forgotten pending_card_payment pending_cash_withdrawal pending_top_up pending_transfer
    pin_blocked receiving_money Refund_not_showing_up request_refund reverted_card_payment?
    supported_cards_and_currencies terminate_account top_up_by_bank_transfer_charge top_up_by_card_charge
    top_up_by_cash_or_cheque top_up_failed top_up_limits top_up_reverted topping_up_by_card transaction_charged_twice
    transfer_fee_charged transfer_into_account transfer_not_received_by_recipient transfer_timing
    unable_to_verify_identity verify_my_identity verify_source_of_funds verify_top_up virtual_card_not_working
    visa_or_mastercard why_verify_identity wrong_amount_of_cash_received wrong_exchange_rate_for_cash_withdrawal
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Holdout:
    """This says how one file is divided into train and validation."""

    by: Literal["text", "article", "prompt"]
    share: float

    def size(self, total: int) -> int:
        return round(total * self.share)


@dataclass(frozen=True)
class Part:
    """This is one language of one split."""

    file: CatalogFile
    holdout: Holdout | None = None
    aligned_by: Literal["sent_id", "row"] | None = None
    rows_of: str = ""
    """Sets the row numbers of one parallel text apart from those of another."""


@dataclass(frozen=True)
class Dataset:
    kind: str
    labels: tuple[str, ...]
    parts: dict[str, dict[str, Part]]
    defaults: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def languages(self, split: str) -> tuple[str, ...]:
        return tuple(self.parts[split])

    def default_languages(self, split: str) -> tuple[str, ...]:
        return self.defaults.get(split, self.languages(split))

    def examples(self, split: str, language: str) -> int | None:
        """Give the count in the pinned release, where it is known without reading the file."""
        part = self.parts[split].get(language)
        if part is None or part.file.examples is None:
            return None
        if part.holdout is None:
            return part.file.examples
        if part.holdout.by != "text":
            return None
        held_out = part.holdout.size(part.file.examples)
        return held_out if split == "validation" else part.file.examples - held_out


def _treebank(treebank: str, name: str, examples: int, tag: str = "r2.8") -> CatalogFile:
    url = f"https://raw.githubusercontent.com/UniversalDependencies/UD_{treebank}/{tag}/{name}"
    return CatalogFile(f"ud/UD_{treebank}", name, url=url, sha256=SHA256.get(name), examples=examples)


def _pud() -> Dataset:
    names = {
        "ar": "Arabic", "de": "German", "es": "Spanish", "fr": "French", "hi": "Hindi", "id": "Indonesian",
        "it": "Italian", "ja": "Japanese", "ko": "Korean", "pt": "Portuguese", "ru": "Russian",
        "th": "Thai", "tr": "Turkish", "zh": "Chinese",
    }  # fmt: skip
    others = {
        "ar": ("PADT", 680), "de": ("GSD", 977), "es": ("GSD", 426), "hi": ("HDTB", 1684),
        "id": ("GSD", 557), "ko": ("Kaist", 2287), "ru": ("SynTagRus", 6491),
    }  # fmt: skip
    parallel = {
        code: Part(_treebank(f"{name}-PUD", f"{code}_pud-ud-test.conllu", 1000), aligned_by="sent_id")
        for code, name in names.items()
    }
    test = {
        code: Part(_treebank(f"{names[code]}-{bank}", f"{code}_{bank.lower()}-ud-test.conllu", examples))
        for code, (bank, examples) in others.items()
    }
    defaults = {"train": ("fr", "it", "ja", "pt", "th", "tr", "zh"), "validation": tuple(others)}
    return Dataset("tagging", UPOS, {"train": parallel, "validation": parallel, "test": test}, defaults)


def _from_hub(
    folder: str, hub: HubSplit, examples: int, names: tuple[str, ...] = (), plain_names: tuple[str, ...] = ()
) -> CatalogFile:
    config = "" if hub.config in (None, "plain_text") else f"-{hub.config}"
    saved_as = f"{folder}{config}-{hub.split}.parquet"
    return CatalogFile(folder, saved_as, names, plain_names, hub=hub, examples=examples)


def _xnli() -> Dataset:
    def parts(native: str, split: str, examples: int) -> dict[str, Part]:
        found = {}
        for code in "ar bg de el en es fr hi ru sw th tr ur vi zh".split():  # noqa: SIM905
            hub = HubSplit("facebook/xnli", code, "b8dd5d7af51114dbda02c0e3f6133f332186418e", split)
            file = _from_hub("xnli", hub, examples, (f"{native}-{code}.tsv",))
            found[code] = Part(file, aligned_by="row", rows_of=native)
        return found

    dev = parts("dev", "validation", 2490)
    unseen = ("ar", "de", "el", "ru", "sw", "th", "ur")
    return Dataset(
        "classification",
        NLI,
        {"train": dev, "validation": dev, "test": parts("test", "test", 5010)},
        {"train": ("bg", "es", "fr", "hi", "tr", "vi", "zh"), "validation": unseen, "test": unseen},
    )


def _english(files: list[CatalogFile]) -> dict[str, dict[str, Part]]:
    return {split: {"en": Part(file)} for split, file in zip(SPLITS, files, strict=True)}


def _english_held_out(train: CatalogFile, test: CatalogFile, holdout: Holdout) -> dict[str, dict[str, Part]]:
    divided = {"en": Part(train, holdout)}
    return {"train": divided, "validation": divided, "test": {"en": Part(test)}}


def _english_treebank(treebank: str, prefix: str, tag: str, counts: tuple[int, int, int]) -> Dataset:
    files = [
        _treebank(f"English-{treebank}", f"{prefix}-ud-{split}.conllu", examples, tag)
        for split, examples in zip(("train", "dev", "test"), counts, strict=True)
    ]
    return Dataset("tagging", UPOS, _english(files))


def _imdb() -> Dataset:
    revision = "e6281661ce1c48d982bc483cf8a173c1bbeb5d31"
    names = ("aclImdb_v1.tar", "aclImdb*.tar", "aclImdb/")
    train, test = (
        _from_hub("imdb", HubSplit("stanfordnlp/imdb", "plain_text", revision, split), 25000, names)
        for split in ("train", "test")
    )
    return Dataset("classification", ("neg", "pos"), _english_held_out(train, test, Holdout("text", 0.3)))


def _from_github(folder: str, address: str, name: str, examples: int) -> CatalogFile:
    saved_as, url = f"{folder}-{name}", f"https://raw.githubusercontent.com/{address}/{name}"
    return CatalogFile(folder, saved_as, plain_names=(name,), url=url, sha256=SHA256.get(saved_as), examples=examples)


def _banking77() -> Dataset:
    address = "PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data"
    counts = {"train.csv": 10003, "test.csv": 3080}
    train, test = (_from_github("banking77", address, *file) for file in counts.items())
    return Dataset("classification", INTENTS, _english_held_out(train, test, Holdout("text", 0.1)))


def _e2e(small: bool) -> Dataset:
    """The `small` one trains on the development set."""
    address = "tuetschek/e2e-dataset/ab0d967dd5729ce455ef14ba9ffafc456a335264"
    counts = {"trainset.csv": 42061, "devset.csv": 4672, "testset_w_refs.csv": 4693}
    train, dev, test = (_from_github("e2e", address, *file) for file in counts.items())
    parts = _english_held_out(dev, test, Holdout("prompt", 0.05)) if small else _english([train, dev, test])
    return Dataset("generation", (), parts)


def _snli() -> Dataset:
    files = []
    for split, native, examples in zip(SPLITS, ("train", "dev", "test"), (549367, 9842, 9824), strict=True):
        hub = HubSplit("stanfordnlp/snli", "plain_text", "cdb5c3d5eed6ead6e5a341c8e56e669bb666725b", split)
        name = f"snli_1.0_{native}.jsonl"
        files.append(_from_hub("snli", hub, examples, (name, f"snli_1.0/{name}")))
    return Dataset("classification", NLI, _english(files))


def _conll2003() -> Dataset:
    files = []
    natives = [("eng.train", "train.txt", 14041), ("eng.testa", "valid.txt", 3250), ("eng.testb", "test.txt", 3453)]
    for split, (name, plain_name, examples) in zip(SPLITS, natives, strict=True):
        hub = HubSplit("eriktks/conll2003", None, "ce85b39f9dd99f552d0739d456814e95fb6a39b0", split)
        files.append(_from_hub("conll2003", hub, examples, (name,), (plain_name,)))
    return Dataset("tagging", (*ENTITIES, "B-MISC", "I-MISC"), _english(files))


def _wikiann() -> Dataset:
    files = []
    for split, native, examples in zip(SPLITS, ("train", "dev", "test"), (20000, 10000, 10000), strict=True):
        hub = HubSplit("unimelb-nlp/wikiann", "en", "f0a3be6dc5564c0cc4150bb660144800a1f539d4", split)
        files.append(_from_hub("wikiann", hub, examples, plain_names=(native,)))
    return Dataset("tagging", ENTITIES, _english(files))


def _squad(version: str, repository: str, config: str | None, revision: str, counts: tuple[int, int]) -> Dataset:
    folder = f"squad{version[0]}"
    train, dev = (
        _from_hub(folder, HubSplit(repository, config, revision, split), examples, (f"{native}-v{version}*.json",))
        for split, native, examples in zip(("train", "validation"), ("train", "dev"), counts, strict=True)
    )
    return Dataset("qa", (), _english_held_out(train, dev, Holdout("article", 92 / 442)))


def _sample(folder: str, suffix: str, languages: tuple[str, ...]) -> dict[str, dict[str, Part]]:
    def part(code: str, split: str) -> Part:
        file = CatalogFile(folder, f"{code}-{split}.{suffix}")
        return Part(file, aligned_by="sent_id" if suffix == "conllu" else "row", rows_of=split)

    return {split: {code: part(code, split) for code in languages} for split in SPLITS}


def _hotel(suffix: str) -> dict[str, dict[str, Part]]:
    """Its validation and test languages are unseen in training."""
    seen, unseen = _sample("hotel", suffix, ("en", "es")), _sample("hotel", suffix, ("de", "fr"))
    return unseen | {"train": seen["train"]}


DATASETS: dict[str, Dataset] = {
    "pud": _pud(),
    "xnli": _xnli(),
    "ewt": _english_treebank("EWT", "en", "r2.0-test", (12543, 2002, 2077)),
    "gum": _english_treebank("GUM", "en_gum", "r2.8", (5664, 843, 895)),
    "imdb": _imdb(),
    "banking77": _banking77(),
    "e2e": _e2e(small=False),
    "e2e-small": _e2e(small=True),
    "snli": _snli(),
    "conll2003": _conll2003(),
    "wikiann": _wikiann(),
    "squad2": _squad("2.0", "rajpurkar/squad_v2", None, "3ffb306f725f7d2ce8394bc1873b24868140c412", (130319, 11873)),
    "squad1": _squad(
        "1.1", "rajpurkar/squad", "plain_text", "7b6d24c440a36b6815f21b70d25016731768db1f", (87599, 10570)
    ),
    "sample-pos": Dataset(
        "tagging",
        UPOS,
        _sample("pos", "conllu", ("en", "es", "de", "ru", "fr")),
        {"train": ("en", "es", "ru"), "validation": ("de", "fr")},
    ),
    "sample-intents": Dataset("classification", HOTEL_INTENTS, _hotel("tsv")),
    "sample-slots": Dataset("tagging", HOTEL_SLOTS, _hotel("conll")),
    "sample-nli": Dataset("classification", NLI, _sample("nli", "tsv", ("en", "es", "ru")), {"train": ("en", "es")}),
}
