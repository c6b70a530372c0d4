"""Any encoder or decoder of transformers as a backbone. It runs as it is, on padded batches, under our hooks."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn
from transformers.initialization import no_init_weights
from transformers.pytorch_utils import Conv1D

from dpsweep.errors import UserError
from dpsweep.gradients.tape import Tape
from dpsweep.models import self_check
from dpsweep.models.architecture import Architecture, StockArchitecture
from dpsweep.models.backbones.base import Adapter, Backbone, Linear, Weights, under
from dpsweep.models.blocks import Stop, Survey, around, find_blocks
from dpsweep.models.checkpoints import load_whole, load_with_gaps, their_class
from dpsweep.models.dropout import Dropout
from dpsweep.models.hooks import Hooks
from dpsweep.models.language_model import language_model
from dpsweep.models.task_heads import head_layers, set_head
from dpsweep.tasks.batch import Batch

# The query and the value projection, or the one layer that holds them with the key.
_ADAPTED = re.compile(
    r"(query|value|[qv])(_proj|_lin|_layer)?|c_attn|Wqkv|query_key_value|qkv(_proj)?|in_proj|q_b_proj|kv_b_proj"
)
_ROUNDING = 3e-6
_DROPOUT_KEY = re.compile(r"dropout|pdrop$")


def stock_config(shape: StockArchitecture, dropout: float | None = None) -> Any:
    values = json.loads(shape.config)
    if dropout is not None:
        values |= {key: dropout for key, rate in values.items() if _DROPOUT_KEY.search(key) and type(rate) is not bool}
    if shape.has_two_sides:  # A layer that is skipped by chance would tie together the inputs of a batch.
        values |= {key: 0.0 for key in values if key.endswith("layerdrop")}
    else:
        values[shape.layers_key] = shape.layers
    if values.get("layer_types"):
        values["layer_types"] = values["layer_types"][: shape.layers]
    config = transformers.CONFIG_MAPPING[shape.family].from_dict(values)
    config.name_or_path = ""
    return config


def _adapted(adapter: Adapter, _: nn.Module, arguments: tuple[Tensor], output: Tensor) -> Tensor:
    return output + adapter.up(adapter.down(arguments[0]))


class Stock(Backbone):
    shape: StockArchitecture
    pads = True
    language_model_class = "AutoModelForCausalLM"

    def __init__(self, shape: StockArchitecture, dropout: float | None = None) -> None:
        super().__init__(shape, dropout)
        transformers.logging.set_verbosity_error()
        config = stock_config(shape, dropout)
        for key, value in vars(config).items():
            if value == "gelu_new":  # The same function, in one kernel in place of eight.
                setattr(config, key, "gelu_pytorch_tanh")
        with no_init_weights():
            self.model = transformers.AutoModel.from_config(config, dtype=torch.float32).eval()
        if getattr(self.model, "pooler", None) is not None:
            self.model.pooler = None
        self._blocks = find_blocks(self.model)
        self._shared: set[Tensor] = set()
        self._checked: set[str] = set()

    @classmethod
    def runs(cls, shape: Architecture) -> bool:
        return isinstance(shape, StockArchitecture)

    @classmethod
    def fetch(
        cls, name: str, revision: str | None, shape: StockArchitecture, layers: int
    ) -> tuple[Architecture, Weights]:
        if shape.family not in transformers.CONFIG_MAPPING:
            raise UserError(
                f"transformers {transformers.__version__} does not know '{shape.family}', the type of '{name}', and "
                "dpsweep runs no code that comes with a model. Upgrade transformers, or choose another model."
            )
        shape = replace(shape, layers=layers)
        model, missing = load_whole("AutoModel", name, revision, config=stock_config(shape))
        try:
            backbone, saved = cls(shape), model.state_dict()
            weights = {key: saved[key.removeprefix("model.")].clone() for key in backbone.state_dict()}
            backbone.load_state_dict(weights, assign=True)
            backbone.requires_grad_(False).check()
        except (UserError, RuntimeError, ValueError, TypeError, AttributeError) as error:
            raise UserError(f"Cannot train '{name}'. {str(error).splitlines()[0]}") from None
        for key in saved.keys() - set(missing):
            if match := re.fullmatch(r"pooler(?:\.dense)?\.(weight|bias)", key):
                weights[f"pooler.{match[1]}"] = saved[key]
        del model, saved
        if backbone.predicts_tokens:
            model, missing = load_with_gaps(cls.language_model_class, name, revision, config=stock_config(shape))
            # They agree if that model's logits are one linear layer on our states, and nothing more.
            if not missing and self_check.agree(*backbone._our_logits_and_theirs(model)):
                output = _own_output_layer(model)
                return replace(shape, output_layer="own" if output else "tied"), weights | output
        return shape, weights

    @property
    def predicts_tokens(self) -> bool:
        return self.causal and type(self.model.config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING

    @torch.no_grad()
    def _our_logits_and_theirs(self, language_model: Any) -> tuple[Tensor, Tensor]:
        layer, ids = language_model.get_output_embeddings(), self._probe().token_ids[None]
        logits = F.linear(self.model(input_ids=ids).last_hidden_state, layer.weight, layer.bias)
        return logits, language_model(input_ids=ids).logits

    @classmethod
    def made_up(cls, shape: StockArchitecture) -> Self:
        backbone = cls(replace(shape, output_layer="tied"))
        backbone.randomise()
        return backbone

    def _output(self, batch: Batch) -> Tensor:
        tokens = batch.tokens
        ids = torch.where(tokens.mask, tokens.pad(batch.token_ids), self.shape.padding_id or 0)
        given: dict[str, Any] = {"input_ids": ids, "attention_mask": tokens.mask.long()}
        if self.shape.token_types > 1:
            given["token_type_ids"] = tokens.pad(batch.type_ids).clamp(max=self.shape.token_types - 1) * tokens.mask
        if getattr(self.model.config, "use_cache", False):
            given["use_cache"] = False
        return self.model(**given, return_dict=True).last_hidden_state

    def _pass(
        self,
        batch: Batch,
        tape: Tape | None,
        dropout: Dropout,
        start: tuple[int, Tensor] | None = None,
        deepest: int | None = None,
    ) -> list[Tensor]:
        """Give the padded output of each layer from `start` to `deepest`."""
        tokens, outputs = batch.tokens, []
        first, features = (start[0], tokens.pad(start[1])) if start else (0, None)
        skipped = self._survey.passed_on

        def run_block(number: int, states: Tensor, block: Callable[[Tensor], Any]) -> Any:
            if number <= first:
                return skipped(states)
            outputs.append(features.to(states.dtype) if features is not None and number == first + 1 else states)
            if number - 1 == deepest:
                raise Stop
            return block(outputs[-1])

        if self.model.training != dropout.active:
            self.model.train(dropout.active)
        hooks = Hooks(tape, dropout, tokens.count, tokens.longest, self._shared)
        with around(self._blocks, run_block), hooks, suppress(Stop):
            last = self._output(batch)
            outputs.append(last)
        return outputs

    def _rows(self, padded: Tensor, batch: Batch) -> Tensor:
        if padded.shape != (batch.tokens.count, batch.tokens.longest, self.shape.hidden_size):
            raise UserError(
                f"A layer of this {self.shape.family} model does not give one vector of its hidden size for each "
                "token. Choose another model."
            )
        return batch.tokens.unpad(padded)

    @torch.no_grad()
    def hidden_states(self, batch: Batch, deepest: int) -> Iterator[Tensor]:
        return iter([self._rows(padded, batch) for padded in self._pass(batch, Tape(), Dropout(), None, deepest)])

    def states(
        self, batch: Batch, tape: Tape | None, dropout: Dropout, start: tuple[int, Tensor] | None, deepest: int
    ) -> Tensor:
        """Without a `tape`, autograd sees the whole model."""
        if start and start[0] == deepest:
            return start[1]
        if tape is not None:
            tape.follow(weight for name, weight in self.named_parameters() if self.layer_of(name) <= deepest)
        return self._rows(self._pass(batch, tape, dropout, start, deepest)[-1], batch)

    def _probe(self) -> Batch:
        """Turn dropout off, and give a made-up batch."""
        self.model.eval()
        return self_check.made_up_batch(self.shape, next(self.parameters()).device)

    @cached_property
    @torch.no_grad()
    def _survey(self) -> Survey:
        batch, survey = self._probe(), Survey()
        with around(self._blocks, survey.run_block), survey:
            self._output(batch)
        if survey.layers != self.shape.layers:
            raise UserError(
                f"This {self.shape.family} model should have {self.shape.layers} layers, but dpsweep finds "
                f"{survey.layers}. Choose another model."
            )
        return survey

    @cached_property
    def _layers(self) -> dict[str, set[int]]:
        """These layers use each weight. One that the made-up batch did not reach goes by its block."""
        inside = {weight: {number} for number, block in enumerate(self._blocks, 1) for weight in block.parameters()}
        known = inside | self._survey.uses
        return {name: known.get(weight, {0}) for name, weight in self.named_parameters()}

    def layer_of(self, name: str) -> int:
        return min(self._layers[re.sub(r"\.adapters(\.\w+)\.(up|down)", r"\1", name)])

    @cached_property
    @torch.no_grad()
    def causal(self) -> bool:
        batch = self._probe()
        before = self._output(batch)[0, 0]
        batch.token_ids[1:] = batch.token_ids[1:].flip(0)
        return bool((self._output(batch)[0, 0] - before).norm() <= _ROUNDING * before.norm())

    @cached_property
    def sequence_head(self) -> tuple[bool, bool]:
        config = stock_config(self.shape)
        if type(config) not in transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING:
            return False, True
        with torch.device("meta"):
            classifier = transformers.AutoModelForSequenceClassification.from_config(config)
        *before, last = head_layers(classifier).values()
        return [type(layer) for layer in before] == [nn.Linear], getattr(last, "bias", None) is not None

    @cached_property
    @torch.no_grad()
    def typical_length(self) -> float:
        """It is rounded to three digits, so that it is the same on every device."""
        batch = self._probe()
        return float(f"{self._rows(self._output(batch), batch).norm(dim=1).median():.3g}")

    def train_above(self, layer: int) -> int | None:
        """A weight that lower layers share, as all of ALBERT's are, is trained in those too."""
        trained = [name for name, layers in self._layers.items() if min(layers) > 0 and max(layers) > layer]
        for name in trained:
            self.get_parameter(name).requires_grad_(True)
        cut = min(map(self.layer_of, trained), default=layer + 1) - 1
        return cut if cut == self.shape.layers or self._starts_at(cut) else None

    @torch.no_grad()
    def _starts_at(self, layer: int) -> bool:
        """A pass cannot start at a layer that hands more than its output to those above it."""
        batch = self._probe()
        try:
            whole = list(self.hidden_states(batch, self.shape.layers))
            resumed = self.states(batch, Tape(), Dropout(), (layer, whole[layer]), self.shape.layers)
        except (UserError, RuntimeError, TypeError, KeyError):
            return False
        return self_check.agree(resumed, whole[-1])

    def add_adapters(self, rank: int, generator: torch.Generator) -> None:
        assert self._layers  # They are surveyed without the adapters.
        chosen = [
            (parent, name, layer)
            for block in self._blocks
            for parent in block.modules()
            for name, layer in parent.named_children()
            if isinstance(layer, nn.Linear | Conv1D) and _ADAPTED.fullmatch(name)
        ]
        if not chosen:
            raise UserError(f"'lora' finds no query or value layer in this {self.shape.family} model. Use 'last2'.")
        for parent, name, layer in chosen:
            outputs, inputs = layer.weight.T.shape if isinstance(layer, Conv1D) else layer.weight.shape
            adapter = Adapter(inputs, outputs, rank, generator)
            if not hasattr(parent, "adapters"):
                parent.add_module("adapters", nn.ModuleDict())
            parent.get_submodule("adapters").add_module(name, adapter)
            layer.register_forward_hook(partial(_adapted, adapter))

    def update_of(self, layer: str, adapter: Adapter) -> Tensor:
        update = super().update_of(layer, adapter)
        return update.T if isinstance(self.get_submodule(layer), Conv1D) else update

    def randomise(self) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            fresh = transformers.AutoModel.from_config(stock_config(self.shape), dtype=torch.float32).state_dict()
        self.model.load_state_dict({name: fresh[name] for name in self.model.state_dict()}, assign=True)

    def check(self) -> None:
        trainable = {name for name, weight in self.named_parameters() if weight.requires_grad}
        if trainable != self._checked or not trainable:
            self.one_at_a_time = self_check.needs_a_pass_per_record(self, self._probe())
            self._checked = trainable

    def output_layer(self, own: Weights, tied: bool) -> Linear:
        if not self.shape.output_layer:
            return super().output_layer(own, tied)
        layer = Linear(self.shape.hidden_size, self.shape.vocabulary, bias="bias" in own)
        if own:
            layer.load_state_dict(own, assign=True)
        else:
            table = self.model.get_input_embeddings().weight
            layer.weight = table if tied else nn.Parameter(table.detach().clone())
        return layer

    def generate(self, head: nn.Linear, given: dict[str, Tensor], options: dict[str, Any]) -> Any:
        model = language_model(self.language_model_class, self.model, head)
        with Hooks(Tape(), Dropout(), 1, 0, set()) if head.weight.is_cpu else nullcontext():  # For their products.
            return model.generate(**given, **options, use_cache=True)

    def generates_padded(self, head: nn.Linear) -> bool:
        ids, options = self._probe().token_ids[None, :5], {"output_logits": True, "return_dict_in_generate": True}
        masks = (torch.arange(5, device=ids.device) > 1).long()[None]
        padded, alone = (
            self.generate(
                head, {"input_ids": ids[:, start:], "attention_mask": masks[:, start:]}, options | {"max_new_tokens": 2}
            )
            for start in (0, 2)
        )
        return self_check.agree(torch.cat(padded.logits), torch.cat(alone.logits))

    def their_config(self, name: str, revision: str | None) -> Any:
        return stock_config(self.shape)

    @torch.no_grad()
    def their_model(self, loader: str, config: Any, weights: Weights) -> Any | None:
        if type(config) not in their_class(loader)._model_mapping:
            return None
        if hasattr(config, "classifier_pooling"):
            config.classifier_pooling, config.classifier_activation = "cls", "linear"
        config.tie_word_embeddings = weights["head.weight"].is_set_to(self.model.get_input_embeddings().weight)
        theirs = their_class(loader).from_config(config, dtype=torch.float32)
        theirs.base_model.load_state_dict(under(weights, "encoder.model"), strict=False)
        return theirs if theirs is theirs.base_model or set_head(theirs, weights) else None

    @classmethod
    def exported_weights(cls, folder: Path, loader: str) -> Weights:
        theirs, _ = load_whole(loader, str(folder), None)
        base = {f"model.{name}": weight for name, weight in theirs.base_model.state_dict().items()}
        return base | _own_output_layer(theirs)


def _own_output_layer(model: Any) -> Weights:
    """A model has none if it predicts no tokens, or predicts them by its embeddings."""
    layer = model.get_output_embeddings()
    if layer is None or (layer.weight is model.get_input_embeddings().weight and layer.bias is None):
        return {}
    return {f"output.{kind}": weight.detach() for kind, weight in layer.named_parameters()}


BACKBONE = Stock
