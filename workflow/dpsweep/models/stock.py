"""Any encoder or decoder of transformers as a backbone. It runs as it is, on padded batches, under our hooks."""

import inspect
import json
import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from functools import cached_property, partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.initialization import no_init_weights
from transformers.pytorch_utils import Conv1D

from dpsweep.errors import UserError
from dpsweep.gradients.tape import Tape
from dpsweep.models import self_check
from dpsweep.models.architecture import StockArchitecture
from dpsweep.models.backbone import Adapter, Backbone
from dpsweep.models.blocks import Stop, Survey, around, find_blocks
from dpsweep.models.dropout import Dropout
from dpsweep.models.hooks import Hooks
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
    if values.get("layer_types"):
        values["layer_types"] = values["layer_types"][: shape.layers]
    config = transformers.CONFIG_MAPPING[shape.family].from_dict(values | {shape.layers_key: shape.layers})
    config.name_or_path = ""
    return config


def _adapted(adapter: Adapter, _: nn.Module, arguments: tuple[Tensor], output: Tensor) -> Tensor:
    return output + adapter.up(adapter.down(arguments[0]))


class Stock(Backbone):
    """Its weights are left unset. `dropout` replaces the model's own rates."""

    shape: StockArchitecture
    pads = True

    def __init__(self, shape: StockArchitecture, dropout: float | None = None) -> None:
        super().__init__()
        transformers.logging.set_verbosity_error()
        self.shape, config = shape, stock_config(shape, dropout)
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
        """The padded output of each layer from `start` to `deepest`."""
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
        return iter([self._rows(each, batch) for each in self._pass(batch, Tape(), Dropout(), None, deepest)])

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
        """A made-up batch, for which dropout is off."""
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
        """Those that use each weight. One that the made-up batch did not reach goes by its block."""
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
        """To three digits, so that it is the same on every device."""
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
        """False where a layer hands more than its output to those above it."""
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

    @torch.no_grad()
    def continuations(self, prompts: Tensor, choose: Callable[[Tensor], Tensor], most: int, end_id: int) -> Tensor:
        ids, cache, length = prompts, None, prompts.shape[1]
        # transformers has renamed this argument between the versions that we support.
        keyword = "cache" if "cache" in inspect.signature(self.model.eval().forward).parameters else "past_key_values"
        with Hooks(Tape(), Dropout(), len(prompts), length, self._shared) if prompts.is_cpu else nullcontext():
            while ids.shape[1] < length + most and not (ids[:, length:] == end_id).any(1).all():
                unseen = ids if cache is None else ids[:, -1:]
                output = self.model(input_ids=unseen, use_cache=True, return_dict=True, **{keyword: cache})
                cache = output.get("cache", output.get("past_key_values"))
                ids = torch.cat([ids, choose(output.last_hidden_state[:, -1])[:, None]], 1)
        return ids[:, length:]


def head_layers(task_model: Any) -> dict[str, nn.Module]:
    """The layers with weights that one of transformers' task models has above its last hidden state, in order."""
    base = f"{task_model.base_model_prefix}."
    return {
        name: module
        for name, module in task_model.named_modules()
        if list(module.parameters(recurse=False)) and (not name.startswith(base) or name.startswith(f"{base}pooler"))
    }
