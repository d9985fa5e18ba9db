"""Takes each sync, barrier and mutex id out of the examples in turn, and runs them checked.

    python test/fuzz syncs [EXAMPLE ...]

Each removal must give an error, unless `why_redundant` shows that it orders nothing new.
"""

import contextlib
import io
import os
import runpy
import warnings
from typing import NamedTuple
from unittest import mock

from xdsl.dialects.builtin import ArrayAttr

from pypto_mlir import KernelError, KernelWarning
from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.parsing import new_context
from pypto_mlir.dialects.placement import core_of
from pypto_mlir.environment import Checking
from pypto_mlir.errors import Position
from pypto_mlir.passes.pl.mutex import AutoMutexPass
from pypto_mlir.passes.rewriting import erase
from pypto_mlir.runtime.jit import Kernel
from pypto_mlir.runtime.launch.executable import Executable
from support.paths import EXAMPLES

REDUNDANT = {
    ("flash_attention", "mutex id 4"): "the move of the keys follows on MTE1, and its mutex orders "
    "both before the product; before the next move MTE1 has waited for WEIGHTS_READY",
    **dict.fromkeys(
        [("layer_norm", "mutex id 4"), ("layer_norm", "mutex id 5"), ("convolution", "mutex id 0")],
        "it is loaded once, and the load of the input follows on MTE2, whose mutex orders both",
    ),
    **dict.fromkeys(
        [("quantized_matmul", "mutex id 5"), ("quantized_matmul", "mutex id 6")],
        "it is moved once, and the move to Left follows on MTE1, whose mutex orders both",
    ),
}
"""The other chain of syncs that gives the same order."""


class Launch(NamedTuple):
    kernel: Kernel
    blocks: int
    arguments: tuple

    def translate(self):
        return self.kernel.definition.translate()[:2]


class Removal(NamedTuple):
    position: Position
    """Code outside the sections of a mixed kernel is in the IR twice, at one position."""
    name: str
    slot: int | None = None
    """For a tile group, the slot that loses its mutex id."""
    mutex: int | None = None


def launches_of(example):
    """Runs an example in checked mode, where it must be clean, and gives its launches."""
    launches, launch = [], Kernel._launch

    def record(kernel, blocks, keys, *arguments):
        launches.append(Launch(kernel, blocks or 1, arguments))
        launch(kernel, blocks, keys, None, *arguments)

    with (
        mock.patch.object(Kernel, "_launch", record),
        mock.patch("pypto_mlir.runtime.jit.with_fast_path", lambda launch, *_: launch),
        mock.patch.dict(os.environ, PYPTO_CHECK="1"),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="error", category=KernelWarning),
    ):
        runpy.run_path(EXAMPLES / f"{example}.py", run_name="__main__")
    return launches


def removals(module):
    found = []
    for op in module.walk():
        # The barriers of a pipeline are not its author's, and the device does not have them.
        if isinstance(op, pl.SyncOp | vf.MemBarOp) and not isinstance(op, pl.SyncBlockOp):
            found.append(Removal(position_of(op), f"{op.name} in line {position_of(op).line}"))
        elif isinstance(op, pl.MakeTileGroupOp):
            for slot, (id_, *_) in enumerate(op.mutex_ids or ()):
                found.append(Removal(position_of(op), f"mutex id {id_.data}", slot, id_.data))
    return list(dict.fromkeys(found))


def remove(module, removal):
    kinds = pl.SyncOp | vf.MemBarOp if removal.slot is None else pl.MakeTileGroupOp
    for op in list(module.walk()):
        if isinstance(op, kinds) and position_of(op) == removal.position:
            if removal.slot is None:
                erase(op)
            else:
                slots = enumerate(op.mutex_ids)
                op.mutex_ids = ArrayAttr(
                    ArrayAttr([]) if k == removal.slot else v for k, v in slots
                )


def report_of(launch, removal):
    """The first error without the sync, or None. One block makes more trips of each loop."""
    module, kernel = launch.translate()
    remove(module, removal)
    executable = Executable(module, kernel, checking=Checking.FULL)
    try:
        for blocks in (launch.blocks, 1):
            executable.launch(launch.arguments, blocks)
    except KernelError as error:
        return error
    return None


def why_redundant(example, launch, removal):
    """Argues from the kernel's text, and not from the checker."""
    module, _ = launch.translate()
    for op in module.walk():
        if isinstance(op, pl.MakeTileGroupOp):
            ids = [id_.data for slot in op.mutex_ids or () for id_ in slot]
            op.mutex_ids = op.mutex_ids if removal.mutex in ids else None
    AutoMutexPass().apply(new_context(), module)
    locks = (op for op in module.walk() if isinstance(op, pl.LockTilesOp | pl.MutexLockOp))
    users = {(core_of(op), op.pipe.data) for op in locks}
    if removal.mutex is not None and len(users) == len(dict(users)):
        return "on each core only one pipe takes it, and a mutex orders different pipes"
    return REDUNDANT.get((example, removal.name))


def mutate(example):
    """Gives the name of each removal, its error or None, and why it is redundant or None."""
    for launch in {launch.kernel: launch for launch in launches_of(example)}.values():
        for removal in removals(launch.translate()[0]):
            yield removal.name, report_of(launch, removal), why_redundant(example, launch, removal)


def main(examples):
    wrong = 0
    for example in examples or sorted(path.stem for path in EXAMPLES.glob("*.py")):
        for name, error, reason in mutate(example):
            wrong += (error is None) == (reason is None)
            verdict = f"redundant: {reason}" if reason else "MISSED"
            if error:
                advice = error.findings[0].fix if error.findings else error.message
                verdict = f"{'FALSE ALARM' if reason else 'reported'}: {advice}"
            print(example, name, verdict, sep=" | ", flush=True)
    return f"{wrong} removals went wrong" if wrong else 0
