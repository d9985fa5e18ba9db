"""Running an operator's CPU kernel on `npu` tensors, under the card's rule on mixing devices."""

from contextlib import nullcontext
from functools import cache
from typing import Any, NamedTuple

from pypto_mlir.runtime.npu import generator, memory
from pypto_mlir.runtime.npu.memory import CPU, aten, torch
from pypto_mlir.runtime.npu.streams import with_index

_LENGTHS = ("batch_sizes", "input_lengths", "target_lengths")
_NO_NUMBERS = ("addbmm", "addmm", "addmv", "baddbmm", "equal")
_NUMBERS = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}


@cache
def operator(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(aten, packet), overload or "default")


class _Schema(NamedTuple):
    name: str
    parameters: tuple[str, ...]
    tensors: tuple[str, ...]
    """The parameters that take tensors or lists of them."""
    written: frozenset[str]
    on_either_side: frozenset[str]
    """The parameters that may stay on the CPU: the indices in `x[i]`, and sequence lengths."""
    takes_numbers: bool
    """Whether Python can pass a number for a tensor, as C++ always can."""


@cache
def _schema(name: str) -> _Schema:
    parameters = operator(name)._schema.arguments
    tensors = [p for p in parameters if "Tensor" in str(p.type)]
    return _Schema(
        name,
        tuple(p.name for p in parameters),
        tuple(p.name for p in tensors),
        frozenset(p.name for p in tensors if p.alias_info and p.alias_info.is_write),
        frozenset(
            p.name for p in tensors if p.name in _LENGTHS or str(p.type) == "List[Optional[Tensor]]"
        ),
        torch._C._should_allow_numbers_as_tensors(name.partition(".")[0]),
    )


def _tensors_in(value: Any) -> list[Any]:
    return [v for v in (value if type(value) is list else [value]) if isinstance(v, torch.Tensor)]


def _result_device(schema: _Schema, arguments: dict[str, Any]) -> Any:
    """The device of an operator's result. Raises unless its tensors share a device."""
    first: Any = None
    for key in schema.tensors:
        for tensor in _tensors_in(arguments.get(key)):
            if tensor.is_cpu and key not in schema.written:
                is_number = not tensor.ndim and key != "index" and schema.name not in _NO_NUMBERS
                if is_number or key in schema.on_either_side:
                    continue
            first = first or tensor.device
            if tensor.device != first and schema.name != "copy_":
                raise RuntimeError(
                    "Expected all tensors to be on the same device, but found at least two "
                    f"devices, {first} and {tensor.device}! (when checking argument '{key}' of "
                    f"aten::{schema.name})"
                )
    return with_index(arguments.get("device") or first)


class _Aliases:
    """CPU aliases of one call's tensors. They overlap where the originals do."""

    def __init__(self) -> None:
        self._storages: dict[int, Any] = {}
        self._aliases: dict[int, Any] = {}

    def give_room(self, tensor: Any) -> None:
        """Lets a tensor's alias grow, by making it a copy."""
        storage = tensor.untyped_storage()
        self._storages[storage._cdata] = memory.host_storage(storage).clone()

    def of(self, value: Any) -> Any:
        if type(value) is list:
            return list(map(self.of, value))
        if not isinstance(value, torch.Tensor) or value.is_cpu:
            return value
        if id(value) not in self._aliases:
            storage = value.untyped_storage()
            if storage._cdata not in self._storages:
                self._storages[storage._cdata] = memory.host_storage(storage)
            self._aliases[id(value)] = memory.on_host(value, self._storages[storage._cdata])
        return self._aliases[id(value)]


def _as_tensor(number: Any, peers: list[Any]) -> Any:
    """A Python number as a 0-d tensor, of the dtype that the number would be converted to."""
    tensor = torch.tensor(number, dtype=_NUMBERS[type(number)], device=CPU)
    return tensor.to(torch.result_type(peers[0], number)) if peers else tensor


def _host_arguments(schema: _Schema, arguments: dict[str, Any], aliases: _Aliases) -> Any:
    result = arguments | {k: aliases.of(arguments[k]) for k in schema.tensors if k in arguments}
    if not schema.takes_numbers:
        for key in schema.tensors:
            if type(result.get(key)) in _NUMBERS:
                result[key] = _as_tensor(result[key], _tensors_in(list(result.values())))
    if "generator" in schema.parameters:
        result["generator"] = generator.checked(result.get("generator"))
    if result.get("device") and result["device"].type == "npu":
        result["device"] = CPU
    if "non_blocking" in result:  # It would ask for pinned memory.
        result["non_blocking"] = False
    return result


def _placed(result: Any, device: Any, originals: dict[int, Any]) -> Any:
    if type(result) in (list, tuple):
        return type(result)(_placed(item, device, originals) for item in result)
    if id(result) in originals:
        return originals[id(result)]
    if not isinstance(result, torch.Tensor) or device.type != "npu":
        return result
    # An operator may hand back an argument, whose memory is only borrowed.
    is_borrowed = result.layout is torch.strided and not result.untyped_storage().resizable()
    return memory.on_device(result.clone() if is_borrowed else result, device.index)


def _run(schema: _Schema, arguments: dict[str, Any], may_grow: bool) -> Any:
    device, aliases = _result_device(schema, arguments), _Aliases()
    written = [t for key in schema.written for t in _tensors_in(arguments.get(key)) if not t.is_cpu]
    for tensor in written:
        if may_grow or not tensor.untyped_storage().nbytes():
            aliases.give_room(tensor)
    result = operator(schema.name)(**_host_arguments(schema, arguments, aliases))
    for tensor in written:
        memory.update(tensor, aliases.of(tensor))
    return _placed(result, device, {id(aliases.of(tensor)): tensor for tensor in written})


def run_on_host(name: str, /, *positional: Any, **keywords: Any) -> Any:
    """Runs an operator's CPU kernel on the device's memory, with no copy."""
    schema = _schema(name)
    arguments = dict(zip(schema.parameters, positional, strict=False), **keywords)
    try:
        return _run(schema, arguments, may_grow=False)
    except RuntimeError as error:
        if "not resizable" not in str(error):
            raise
    return _run(schema, arguments, may_grow=True)  # An `out=` tensor was too small.


def run_by_transfer(name: str, /, *positional: Any, **keywords: Any) -> Any:
    """Runs an operator on CPU copies and copies the result back, which autograd follows."""
    schema, convert = _schema(name), torch.utils._pytree.tree_map_only
    arguments = dict(zip(schema.parameters, positional, strict=False), **keywords)
    device = _result_device(schema, arguments)
    is_random = arguments.get("dropout") or arguments.get("dropout_p")
    with generator.as_cpu_default() if is_random else nullcontext():
        result = operator(name)(**convert(torch.Tensor, torch.Tensor.cpu, arguments))
    return convert(torch.Tensor, lambda tensor: tensor.to(device), result)
