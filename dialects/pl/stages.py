"""The stages of a pipelined kernel, and the events that the device's compiler puts between them.

A kernel means its serial order, in which its cores meet at a `pl.sync_block` after each stage.
These ops say what the device does instead, so that checked mode can tell whether that is the same.
"""

from typing import Self

from xdsl.dialects.builtin import IntAttr
from xdsl.irdl import irdl_op_definition, prop_def, region_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, NoTerminator

from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.effects import CONTROL, SYNCHRONIZATION, Effects, nested_effects
from pypto_mlir.dialects.pl.kernel import parse_body, print_body
from pypto_mlir.dialects.pl.pipes import PipeAttr, PipeType
from pypto_mlir.dialects.placement import InKernel
from pypto_mlir.errors import OutOfRange

MAX_STAGES = 256
MAX_DELAY = 63


@irdl_op_definition
class StageOp(Op):
    """One stage of a pipelined loop. Its body runs once, where it stands.

    Each trip of the loop is a task. In trip `t` the device runs the stage for task `t - delay`.
    `loop` tells a kernel's pipelined loops apart, and `number` counts the stages of one from 0,
    over both kinds of core. The device has none of the `pl.sync_block`s of such a kernel.

    ```mlir
    pl.stage loop(0) number(1) delay(1) { }
    ```
    """

    name = "pl.stage"

    loop = prop_def(IntAttr)
    number = prop_def(IntAttr)
    delay = prop_def(IntAttr)
    body = region_def("single_block")

    traits = traits_def(InKernel(), NoTerminator())

    def verify_(self) -> None:
        if self.body.block.args:
            self.reject("takes no block arguments")
        check_stage(self, self.number.data, self.delay.data)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = {}
        for name in cls.get_irdl_definition().properties:
            parser.parse_keyword(name)
            with parser.in_parens():
                properties[name] = IntAttr(parser.parse_integer(allow_boolean=False))
        return cls.create(properties=properties, regions=[parse_body(parser)])

    def print(self, printer: Printer) -> None:
        for name in self.get_irdl_definition().properties:
            printer.print_string(f" {name}({getattr(self, name).data})")
        print_body(printer, self.body)

    def effects(self) -> Effects:
        """Even an empty stage takes its turn in the schedule."""
        return [*nested_effects(self), CONTROL.write()]


def check_stage(op: Op, number: int = 0, delay: int = 0) -> None:
    for role, value, most in (("number", number, MAX_STAGES - 1), ("delay", delay, MAX_DELAY)):
        if not 0 <= value <= most:
            op.reject(f"has {role} {value}, but it must be in [0, {most}]", OutOfRange)


def check_single_pipes(op: Op) -> None:
    if PipeAttr(PipeType.ALL) in op.properties.values():
        op.reject("needs a single pipe, not ALL")


@irdl_op_definition
class AwaitStageOp(Op):
    """An event of a shared group, which orders its stage after one on the other kind of core.

    The work of task `t` on `wait_pipe` starts once stage `number` has ended that of task `t - lag`
    on `set_pipe`, if there is such a task. In the serial order it does nothing.

    ```mlir
    pl.await_stage number(0) lag(0) set_pipe(fix) wait_pipe(v)
    ```
    """

    name = "pl.await_stage"

    number = prop_def(IntAttr)
    lag = prop_def(IntAttr)
    set_pipe = prop_def(PipeAttr)
    wait_pipe = prop_def(PipeAttr)

    traits = traits_def(HasParent(StageOp))

    def verify_(self) -> None:
        check_stage(self, self.number.data)
        check_single_pipes(self)

    def effects(self) -> Effects:
        return SYNCHRONIZATION.update()
