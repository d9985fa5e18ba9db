"""Kernels, their entry points, and vector functions."""

from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, i1, i32, i64
from xdsl.ir import Attribute, Block, Operation
from xdsl.traits import IsTerminator

from pypto_mlir.dialects import pl, upstream
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.placement import Core
from pypto_mlir.errors import NotSupported
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.context import FunctionContext, ModuleContext, rules
from pypto_mlir.lowering.emitter import POINTER, Val, int_type
from pypto_mlir.lowering.values import part_types
from pypto_mlir.passes.flow import accessed_parameters
from pypto_mlir.passes.sections import is_split

_ATOMIC_ADD, _MONOTONIC = IntegerAttr(1, i64), IntegerAttr(2, i64)


def _function_symbol(name: str) -> str:
    return abi.entry_symbol(name).replace("kernel", "function", 1)


def _parameter_types(block: Block) -> list[Attribute]:
    return [part for type_ in block.arg_types for part in part_types(type_)]


def lower_function(module: ModuleContext, op: Operation) -> None:
    if isinstance(op, pl.KernelOp):
        _lower_kernel(module, op)
    elif isinstance(op, pl.VectorFunctionOp) or (
        isinstance(op, func.FuncOp) and len(op.body.blocks) == 1 and not op.function_type.outputs
    ):
        body = op.body.block
        cx, parameters = module.define(
            _function_symbol(op.sym_name.data),
            _parameter_types(body),
            public=isinstance(op, func.FuncOp),
        )
        cx.bind(body.args, parameters)
        cx.lower_ops(inner for inner in body.ops if not inner.has_trait(IsTerminator))
        cx.finish()
    else:
        raise NotSupported(
            f"'{op.name}' cannot be lowered here: a module holds 'pl.kernel', "
            "'pl.vector_function' and 'func.func' ops that return nothing"
        )


def _lower_kernel(module: ModuleContext, kernel: pl.KernelOp) -> None:
    if not is_split(kernel):
        raise NotSupported("a kernel must hold only sections; run pl-split-sections first")
    symbol = abi.entry_symbol(kernel.sym_name.data)
    sections = {op.core.data: op for op in kernel.body.block.ops if isinstance(op, pl.SectionOp)}
    if len(sections) > 1:
        _refuse_lockstep(kernel, sections[Core.VECTOR])
    for core, section in sections.items():
        name = f"{symbol}.{core.name.lower()}"
        # Inlined into the entry point, the body would be held back by the setjmp there.
        cx, (launch,) = module.define(name, [POINTER], attributes=["noinline"])
        cx.promise_core_is_unshared(name)
        cx.core_kind = core
        types = _parameter_types(kernel.body.block)
        arguments = (_argument(launch, word, type_) for word, type_ in enumerate(types))
        cx.bind(kernel.body.block.args, arguments)
        cx.lower_ops(section.body.block.ops)
        cx.finish()
    _emit_entry(module, symbol, list(sections))


def _refuse_lockstep(kernel: pl.KernelOp, section: pl.SectionOp) -> None:
    """The two vector cores of a block run one after the other here, and in step on the device."""
    transfers = [op for op in section.walk() if isinstance(op, pl.TransferOp)]
    loaded = accessed_parameters(kernel, [op for op in transfers if not op.WRITES_TENSOR])
    for store in transfers:
        if store.WRITES_TENSOR and loaded & accessed_parameters(kernel, [store]):
            raise NotSupported(
                "a mixed kernel whose vector cores load and store the same tensor is not "
                "supported: the result depends on the two cores advancing in step",
                position_of(store),
            )


def _argument(launch: Val, word: int, type_: Attribute) -> Val:
    address = launch.at((abi.Launch.ARGUMENTS + word) * abi.WORD_BYTES)
    return address.load(int_type(8)).ne(0) if type_ == i1 else address.load(type_)


def _emit_entry(module: ModuleContext, symbol: str, cores: list[Core]) -> None:
    cx, (launch,) = module.define(symbol, [POINTER], public=True)
    next_block = launch.at(abi.Launch.NEXT_BLOCK * abi.WORD_BYTES)
    block_count = launch.at(abi.Launch.BLOCK_COUNT * abi.WORD_BYTES).load()

    def advance(blocks: Val) -> Val:
        properties: dict[str, Attribute] = {"bin_op": _ATOMIC_ADD, "ordering": _MONOTONIC}
        return cx.value(upstream.AtomicRMWOp, [next_block, blocks], i64, properties)

    def claim_block() -> tuple[Val, list[Val]]:
        block = advance(cx.constant(1))
        return block < block_count, [block]

    def run_block(block: Val) -> None:
        for core in reversed([core for core in Core if core in cores]):
            count = 2 if core is Core.VECTOR and len(cores) > 1 else 1
            for subblock in range(count):
                state_words = abi.Core.STATE_END - abi.Core.STATE
                cx.clear(cx.field(abi.Core.STATE), state_words * abi.WORD_BYTES)
                cx.field(abi.Core.BLOCK_IDX).store(block * count + subblock)
                cx.field(abi.Core.BLOCK_NUM).store(block_count)
                cx.field(abi.Core.SUBBLOCK_IDX).store(subblock)
                cx.field(abi.Core.SUBBLOCK_NUM).store(count)
                cx.call(f"{symbol}.{core.name.lower()}", cx.core, launch)

    def run_blocks() -> None:
        cx.repeat(claim_block, run_block)

    def cancel_blocks() -> None:
        advance(block_count)

    buffer = cx.field(abi.Core.JUMP_BUFFER)
    faulted = cx.call_libc("_setjmp", buffer, result=i32, attributes=["returns_twice"]).ne(0)
    cx.branch(faulted, cancel_blocks, run_blocks)
    cx.finish()


@rules.on(pl.CallOp)
def _call(cx: FunctionContext, op: pl.CallOp, arguments: list[Val]) -> None:
    cx.call(_function_symbol(op.callee.string_value()), cx.core, *cx.parts(op.arguments))


_INDEX_FIELDS: dict[type[Operation], int] = {
    pl.GetBlockIdxOp: abi.Core.BLOCK_IDX,
    pl.GetBlockNumOp: abi.Core.BLOCK_NUM,
    pl.GetSubblockIdxOp: abi.Core.SUBBLOCK_IDX,
    pl.GetSubblockNumOp: abi.Core.SUBBLOCK_NUM,
}


@rules.on(*_INDEX_FIELDS)
def _core_index(cx: FunctionContext, op: pl.CoreIndexOp) -> Val:
    return cx.field(_INDEX_FIELDS[type(op)]).load()
