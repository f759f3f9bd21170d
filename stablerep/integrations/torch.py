"""Read a PyTorch critic without disturbing it, and give its last layer as linear features.

This is also the public home of `network` and `NetworkBatch`, which make a learner of a loss.
"""

import random
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Array, numbers
from stablerep.methods.learned.network import NetworkBatch, network

__all__ = ["LayerNormReLU", "NetworkBatch", "last_layer", "network"]


class LayerNormReLU(nn.LayerNorm):
    """LayerNorm with no gain or shift, then ReLU. It fits any width, as an `activation_fn` must."""

    def __init__(self) -> None:
        super().__init__(0, elementwise_affine=False)

    def forward(self, input: Tensor) -> Tensor:
        return nn.functional.layer_norm(input, input.shape[-1:]).relu()


def last_layer(net: nn.Module, *inputs: Any, action: Any = None) -> tuple[Array, Array]:
    """Return `phi` (N, d) and `weights` (d,), such that `phi @ weights` is Q = `net(*inputs)`.

    `net` must end in a `Linear`. If that has one head for each action, `action` picks the head:
    one number, or one for each row. φ is the layer's input, and a 1 for its bias, in the block of
    that head. The inputs are tensors or arrays, or dicts, lists or tuples of them, on any device.

    The pass is made in evaluation mode. The module's modes, gradients and hooks, and the global
    random generators, are left as they were. A module or action that does not fit raises
    `InputError`.
    """
    layers = _linear_layers(net)
    like = next(p for p in net.parameters() if p.is_floating_point())
    last: dict[str, Any] = {}

    def remember(layer: nn.Module, arguments: tuple[Any, ...], named: Any, output: Tensor) -> None:
        hidden = (*arguments, *named.values())[0].detach().clone()
        last.update(layer=layer, input=hidden, dtype=output.dtype)

    with undisturbed(net), ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(remember, with_kwargs=True))
        q = net(*_placed(inputs, like))
    q, name = getattr(q, "q_value", q), type(net).__name__  # d3rlpy returns a record
    if not isinstance(q, Tensor):
        raise InputError(f"{name} returns a {type(q).__name__}, not Q. Pass one critic at a time.")
    if not last or not _gives(last["layer"], last["input"], q, last["dtype"]):
        raise InputError(
            f"the output of {name} is not that of its last Linear. Dueling, distributional and "
            "squashed heads are not linear in one layer."
        )
    layer, biased = last["layer"], last["layer"].bias is not None
    hidden = _as_array(last["input"]).reshape(-1, layer.in_features)
    weights = torch.column_stack([layer.weight, layer.bias]) if biased else layer.weight
    heads = _heads(action, len(hidden), layer.out_features)
    phi = np.zeros((len(hidden), *weights.shape), hidden.dtype)
    block = np.pad(hidden, ((0, 0), (0, int(biased))), constant_values=1)
    phi[np.arange(len(hidden)), heads] = block
    return phi.reshape(len(hidden), weights.numel()), _as_array(weights).ravel()


@contextmanager
def undisturbed(*nets: nn.Module) -> Iterator[None]:
    """Evaluate without gradients, then put back every module's mode and every global generator."""
    modes = {module: module.training for net in nets for module in net.modules()}
    devices = {p.device for net in nets for p in net.parameters()}
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    with ExitStack() as stack:
        stack.enter_context(torch.no_grad())
        # Compiled code skips hooks, and a new batch size would recompile what training runs.
        stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.enter_context(torch.random.fork_rng(devices=[]))
        for device in devices - {torch.device("cpu")}:
            stack.enter_context(torch.random.fork_rng([device], device_type=device.type))
        try:
            # Calling `train()` afterwards would give a frozen submodule its parent's mode.
            for module in modes:
                module.training = False
            yield
        finally:
            for module, mode in modes.items():
                module.training = mode
            random.setstate(python)
            np.random.set_state(numpy)  # noqa: NPY002


def _as_array(tensor: Tensor) -> Array:
    """Return a copy, which later training cannot change. NumPy has no bfloat16."""
    dtype = torch.float32 if tensor.dtype == torch.bfloat16 else tensor.dtype
    return np.asarray(tensor.detach().to("cpu", dtype, copy=True).numpy())


def _linear_layers(net: nn.Module) -> list[nn.Linear]:
    if not isinstance(net, nn.Module):
        raise InputError(f"the critic is a {type(net).__name__}. Pass a torch.nn.Module.")
    if layers := [module for module in net.modules() if isinstance(module, nn.Linear)]:
        return layers
    raise InputError(f"{type(net).__name__} has no torch.nn.Linear. The critic must end in one.")


def _gives(layer: nn.Linear, hidden: Tensor, q: Tensor, dtype: torch.dtype) -> bool:
    """Return whether Q is the layer's output in `dtype`, which autocast may have lowered."""
    bias = None if layer.bias is None else layer.bias.to(dtype)
    own = nn.functional.linear(hidden.to(dtype), layer.weight.to(dtype), bias).flatten()
    return bool(len(own) == q.numel() and own.allclose(q.flatten().to(own), equal_nan=True))


def _heads(action: Any, rows: int, count: int) -> Array:
    if action is None and count > 1:
        raise InputError(f"the last layer has {count} heads. Say which with `action`.")
    given = _as_array(action) if isinstance(action, Tensor) else action
    heads = numbers(0 if given is None else given, "action").ravel()
    if len(heads) not in (1, rows):
        raise InputError(f"action has {len(heads)} values for {rows} rows. Give one for each.")
    if not (valid := np.isin(heads, np.arange(count))).all():
        raise InputError(
            f"action is {heads[~valid][0]}, but the heads are numbered 0 to {count - 1}. "
            "A continuous action is one of the inputs."
        )
    return np.broadcast_to(heads.astype(np.intp), rows)


def _placed(value: Any, like: Tensor) -> Any:
    """Move inputs to the critic's device. NumPy's floats also take the critic's precision."""
    if isinstance(value, np.ndarray):
        dtype = like.dtype if value.dtype.kind == "f" else None
        return torch.tensor(np.ascontiguousarray(value), dtype=dtype, device=like.device)
    if isinstance(value, Mapping):
        return {key: _placed(item, like) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_placed(item, like) for item in value)
    return value.to(like.device) if isinstance(value, Tensor) else value
