"""Random statements of SIMT code, as lines of text. They never race, and never miss a barrier."""

import math
from dataclasses import replace
from functools import partial

from fuzz.simt_expressions import (
    BOOL,
    COMPARISONS,
    RULES,
    WORDS,
    Expressions,
    Variable,
    atomic_kinds,
    cast,
    converted,
    rule,
)
from reference.simt.thread_values import F32, I32, I64, U64, typed

COLUMNS = 4
"""How many elements of an output each thread owns, and of the counters each warp."""
BINS = 8
MESSAGES = 2
"""How many tickets and polls a program may have, each with a row of `mail` and of `flags`."""
_EXPRESSIONS = set(RULES)


def suite(header, lines):
    return [f"{header}:", *(f"    {line}" for line in lines)]


class Statements(Expressions):
    """The part of `Program` that makes statements. A rule takes the scope, and may add to it."""

    def statements(self, scope, count):
        lines = []
        for _ in range(count):
            self.budget -= 1
            is_simple = self.budget <= 0 or scope.depth >= 4
            lines += self.apply_one(_SIMPLE if is_simple else _ALL, scope)
            if self.budget <= 0:
                break
        return lines

    def body(self, scope):
        return self.statements(scope, self.pick(1, 1, 2, 2, 3))

    def define(self, scope, dtype, prefix="v", **properties):
        scope.variables.append(Variable(name := self.fresh(prefix), dtype, **properties))
        return name

    def target(self, scope):
        return self.pick(*(v for v in scope.variables if v.is_writable and not v.is_uniform))

    def absorb(self, scope, make):
        """Mixes `make(dtype)` into a variable, whose earlier value still shows."""
        target = self.target(scope)
        name, text = target.name, make(target.dtype)
        if target.dtype is BOOL:
            return [f"{name} = {name} != {text}"]
        return [f"{name} {self.pick(*'+-' if target.dtype.is_float else '+-^')}= {text}"]

    def column(self, scope):
        return self.rng.randrange(COLUMNS) if self.chance(0.7) else self.below(scope, COLUMNS)

    @rule(6)
    def accumulation(self, scope):
        return self.absorb(scope, lambda dtype: self.value(scope, dtype, self.pick(1, 2)))

    @rule(4)
    def warp_operation(self, scope):
        names = ["shuffle", "shuffle", "vote", "reduction"]
        return self.absorb(scope, lambda dtype: self.apply_one(names, scope, dtype, 0))

    @rule(2.5)
    def edge_comparisons(self, scope):
        """Consecutive integers that may cross an end of their range, against bounds nearby."""
        dtype, name = self.pick(*WORDS), self.fresh("k")
        end = self.pick(dtype.greatest, dtype.greatest, -1, I32.greatest, 70)
        first = end - self.rng.randrange(self.threads + 1)
        lines = [f"{name} = {cast('tid', dtype)} + {self.operand(first, dtype)}"]
        bits = []
        for bit, symbol in enumerate(self.rng.sample(COMPARISONS, 3)):
            bound = self.operand(first + self.rng.randint(-1, self.threads), dtype)
            bits.append(
                "({1} {0} {2}) * {3}".format(symbol, *self.rng.sample([name, bound], 2), 1 << bit)
            )
        return lines + self.absorb(scope, lambda to: converted(f"({' + '.join(bits)})", I64, to))

    @rule(2)
    def assignment(self, scope):
        target = self.target(scope)
        make = self.uniform if self.chance(0.4) else self.value
        return [f"{target.name} = {make(scope, target.dtype, 1)}"]

    @rule(4)
    def uniform_assignment(self, scope):
        targets = [v for v in scope.variables if v.is_uniform and v.is_writable]
        if not (scope.is_converged and targets):
            return None
        target = self.pick(*targets)
        return [f"{target.name} += {self.uniform(scope, target.dtype)}"]

    @rule(1.5)
    def definition(self, scope):
        dtype = self.any_dtype()
        text = self.value(scope, dtype)
        name = self.define(scope, dtype, is_writable=scope.depth == 0)
        if scope.depth == 0:
            return [f"{name} = {text}"]
        return [f"{name} = {text}", *self.absorb(scope, lambda to: converted(name, dtype, to))]

    @rule(1.2)
    def unpacking(self, scope):
        first, second = self.target(scope), self.target(scope)
        if first is second:
            return None
        pair = f"{converted(second.name, second.dtype, first.dtype)}, "
        pair += converted(first.name, first.dtype, second.dtype)
        if self.chance(0.5):
            other = f"{first.name}, {self.value(scope.divided(), second.dtype, 1)}"
            pair = f"({pair}) if {self.condition(scope)} else ({other})"
        return [f"{first.name}, {second.name} = {pair}"]

    @rule(2)
    def store(self, scope):
        dtype = self.any_dtype()
        name = self.output_for(dtype)
        container = (
            self.either(scope, name, "spare") if name == "out" and self.chance(0.3) else name
        )
        symbol = self.pick("=", "+=") if self.dtypes[name] in (*WORDS, F32) else "="
        element = f"{container}[{self.own(name, self.column(scope))}]"
        if container != name:
            element = f"{(alias := self.fresh('c'))}{element.removeprefix(container)}"
        line = f"{element} {symbol} {self.value(scope, dtype, 1)}"
        return [line] if container == name else [f"{alias} = {container}", line]

    @rule(1)
    def guarded_store(self, scope):
        column = self.fresh("k")
        name = self.output_for(dtype := self.word())
        index = f"{self.small(scope)} * {self.pick(2, 3, 1 << 30)} - {self.pick(0, 0, 2)}"
        line = f"{name}[{self.own(name, column)}] = {self.leaf(scope, dtype)}"
        return [f"{column} = {index}", *suite(f"if 0 <= {column} and {column} < {COLUMNS}", [line])]

    @rule(1.5)
    def affine_store(self, scope):
        """Threads that share an element store the same value."""
        guard, index = self.affine_index(scope, self.shapes["marks"][0])
        return suite(f"if {guard}", [f"marks[{index}] = {cast(index, I32)} + 9"])

    @rule(1)
    def affine_atomic(self, scope):
        guard, index = self.affine_index(scope, self.shapes["tally"][0])
        addend = self.pick("1", self.leaf(scope, self.dtypes["tally"]))
        return suite(f"if {guard}", [self.atomic(self.pick("add", "sub"), "tally", index, addend)])

    @rule(0.7)
    def container_variable(self, scope):
        if scope.source:
            return None
        inner = replace(scope, source=(name := self.fresh("c")))
        nested = self.apply_one(["divergent_branch", "divergent_for", "while_loop"], inner)
        read = self.absorb(scope, lambda dtype: self.element("data", "lane", dtype, name))
        return [f"{name} = {self.pick('data', self.either(scope, 'data', 'twin'))}", *nested, *read]

    @rule(15)
    def container_assignment(self, scope):
        if not scope.source:
            return None
        return [f"{scope.source} = {self.pick('twin', self.either(scope, scope.source, 'twin'))}"]

    @rule(0.7)
    def partial_definition(self, scope):
        """The name is zero in the threads that have not assigned it."""
        name, dtype = self.fresh("k"), self.word()
        line = f"{name} = {self.value(scope.divided(), dtype, 1)}"
        use = self.absorb(scope, lambda to: converted(cast(name, dtype), dtype, to))
        return [*suite(f"if (tid ^ {self.leaf(scope, I64)}) % 3 == 1", [line]), *use]

    def update(self, scope, kind, name, row):
        """An atomic whose order among those of its kind does not show."""
        dtype = self.dtypes[name]
        if kind in ("inc", "dec"):
            operand = "11"
        elif dtype.is_float and kind in ("add", "sub"):
            operand = "0.3"
        else:
            operand = self.value(scope, dtype, 1)
        index = self.pick(self.rng.randrange(BINS), *[self.below(scope, BINS)] * 2)
        return [self.atomic(kind, name, f"{row}, {index}", operand)]

    @rule(1.3)
    def tensor_atomic(self, scope):
        kinds = atomic_kinds(self.dtypes["totals"])
        row = self.rng.randrange(len(kinds))
        return self.update(scope, kinds[row], "totals", row)

    @rule(10)
    def tile_atomic(self, scope):
        return scope.bins and self.update(scope, scope.bins, "bins", 0)

    @rule(0.4)
    def retry_loop(self, scope):
        if scope.loops > 1:
            return None
        old, seen, addend = (self.fresh("k") for _ in range(3))
        index = f"gid % {BINS}"
        attempt = self.atomic("cas", "sums", index, old, f"{old} + {addend}")
        trip = [f"{seen} = {attempt}", *suite(f"if {seen} == {old}", ["break"]), f"{old} = {seen}"]
        return [
            f"{addend} = {self.leaf(scope, self.dtypes['sums'])}",
            f"{old} = sums[{index}]",
            *suite("while True", trip),
        ]

    def _branches(self, condition, inner):
        lines = suite(f"if {condition()}", self.body(inner()))
        if self.chance(0.15):
            lines += suite(f"elif {condition(inner())}", self.body(inner()))
        return lines + (suite("else", self.body(inner())) if self.chance(0.45) else [])

    @rule(6)
    def divergent_branch(self, scope):
        groups = () if self.is_checked else scope.groups
        return self._branches(
            lambda where=scope: self.condition(where, self.pick(1, 1, 2)),
            lambda: scope.divided(groups=groups),
        )

    @rule(2.5)
    def uniform_branch(self, scope):
        return self._branches(lambda where=scope: self.uniform(where, BOOL), scope.nested)

    @rule(1.5)
    def segment_branch(self, scope):
        size = self.pick(4, 8, 16, 32, 32)
        return self._branches(
            lambda where=scope: f"tid // {size} % {self.pick(2, 3)} == {self.pick(0, 1)}",
            lambda: scope.divided(size),
        )

    @rule(1.5)
    def guarded_branch(self, scope):
        guard, text = self.hazard(scope, word := self.word())
        return suite(f"if {guard}", self.absorb(scope, lambda to: converted(text, word, to)))

    def _loop_scope(self, scope, in_step):
        """With `in_step`, all threads of the block make the same trips."""
        if in_step:
            return scope.nested(loops=scope.loops + 1, may_break=False, may_break_together=True)
        return scope.divided(loops=scope.loops + 1, may_break=True)

    def _bounds(self, scope):
        start, stop, step = (self.below(scope, limit) for limit in (3, self.pick(4, 5), 2))
        far = self.pick((1 << 31) - 2, (1 << 32) - 2, -(1 << 31) - 2, I64.greatest - 9)
        forms = [stop, stop, f"{start}, {stop}", f"{start}, {stop} + 2, {step} + 1", "3"]
        forms.append(f"{cast(start, I64)} + {far}, {cast(stop, I64)} + {far}")
        if not self.only_uniform:
            forms += [f"tid, {self.threads * 2 + 5}, {self.threads}", "lane - 3, n, 16"]
        return self.pick(*forms)

    def _for(self, scope, is_uniform, in_step):
        if scope.loops >= 2:
            return None
        self.only_uniform = is_uniform
        bounds, self.only_uniform = self._bounds(scope), False
        inner = self._loop_scope(scope, in_step)
        name = self.define(
            inner, I64, "i", is_uniform=is_uniform, is_writable=False, sample=typed(1)
        )
        loop = suite(f"for {name} in pl.range({bounds})", self.body(inner))
        return loop if self.chance(0.6) else [f"{name} = -1", *loop, *self._after_loop(scope, name)]

    def _after_loop(self, scope, counter):
        """The lanes agreed on the counter while they were in the loop, and may not now."""
        self.features.add("counter after its loop")
        if self.chance(0.5):
            return self.absorb(scope, lambda to: converted(counter, I64, to))
        return suite(f"if {counter} % 2 == 0", self.absorb(scope, partial(self.leaf, scope)))

    @rule(3.5)
    def divergent_for(self, scope):
        return self._for(scope, self.chance(0.35), in_step=False)

    @rule(5)
    def uniform_for(self, scope):
        return self._for(scope, True, in_step=True) if scope.is_converged else None

    @rule(0.5)
    def guarded_step(self, scope):
        step, counter = self.fresh("k"), self.fresh("k")
        trip = self.absorb(scope, lambda dtype: converted(counter, I64, dtype))
        loop = suite(f"for {counter} in pl.range(1, 4, {step})", trip)
        guard = f"({step} > 0) & {self.leaf(scope, BOOL)}"
        return [f"{step} = {self.small(scope)} - 1", *suite(f"if {guard}", loop)]

    @rule(3)
    def while_loop(self, scope):
        if scope.loops >= 2:
            return None
        in_step = scope.is_converged and self.chance(0.3)
        is_uniform = in_step or self.chance(0.3)
        make = self.uniform if is_uniform else self.value
        start, inner = f"{make(scope, I32, 0)} & 3", self._loop_scope(scope, in_step)
        name = self.define(inner, I64, "w", is_uniform=is_uniform, is_writable=False)
        test, head = f"{name} < 4", [f"{name} += 1"]
        if self.chance(0.3):
            test, head = "True", [*suite(f"if {name} >= 4", ["break"]), *head]
        elif not in_step and self.chance(0.4):  # It may turn true again for a lane that has left.
            test = f"({test}) & (({name} + tid) % 3 != 0)"
        elif self.chance(0.5):
            test += f" and {make(inner if in_step else inner.divided(), BOOL, 1)}"
        loop = suite(f"while {test}", head + self.body(inner))
        after = self._after_loop(scope, name) if self.chance(0.5) else []
        return [f"{name} = {start}", *loop, *after]

    @rule(2)
    def strided_loop(self, scope):
        """A counter that starts at an affine index and takes uniform steps."""
        if scope.loops >= 2:
            return None
        (start, sample), inner = self.affine(scope), self._loop_scope(scope, in_step=False)
        step, trips = self.pick(1, 16, 32, 32, 64, self.threads), self.fresh("k")
        is_for = sample.dtype is not U64 and abs(sample.number) < 1 << 40 and self.chance(0.5)
        sample = typed(sample.number) if is_for else sample
        name = self.define(inner, sample.dtype, "i", is_writable=False, sample=sample)
        body = self.absorb(inner, lambda dtype: self.affine_load(inner, dtype, 0))
        body += self.statements(inner, 1)
        if is_for:
            first = f"max({cast(start, I64)}, {sample.number - 2 * step})"
            first = (
                start if 0 <= sample.number < 70 and start in ("tid", "lane", "pos.x") else first
            )
            stop = sample.number + self.rng.randrange(2 * step) + 1
            return suite(f"for {name} in pl.range({first}, {stop}, {step})", body)
        step = self.pick(self.operand(step, sample.dtype), cast("n", sample.dtype))
        count = self.pick("3", self.below(scope, 4))
        return [
            f"{name} = {start}",
            *suite(f"for {trips} in pl.range({count})", [f"{name} += {step}", *body]),
            *self.absorb(scope, lambda dtype: converted(name, sample.dtype, dtype)),
        ]

    @rule(1.7)
    def long_loop(self, scope):
        """Enough trips, with steps far enough, for a warp to be made to give way to others."""
        if scope.loops:
            return None
        inner = scope.divided(loops=2, may_break=True)
        name = self.define(inner, I64, "i", is_writable=False, sample=typed(300))
        step = self.pick("300", "512", "n + 280")
        stop = self.pick(2400, 5000, f"lane * {self.pick(90, 170)}")
        body = self.absorb(inner, lambda to: self.element("data", f"{name} % 64", to))
        body += self.statements(inner, self.pick(0, 1))
        return suite(f"for {name} in pl.range({self.pick('tid', 'gid')}, {stop}, {step})", body)

    @rule(1.2)
    def loop_without_a_counter(self, scope):
        """It looks like a wait, but it ends by itself."""
        if scope.loops >= 2:
            return None
        inner, name = self._loop_scope(scope, in_step=False), self.fresh("k")
        element = f"trips[{scope.loops}, gid]"
        start, test, step = self.pick(
            (f"{element} = {self.small(scope)}", f"{element} < 3", f"{element} += 1"),
            (f"{name} = {self.small(scope)}", f"{name} != 3", f"{name} = 3 if {name} == 1 else 1"),
            (f"{name} = {self.leaf(scope, BOOL)}", name, f"{name} = False"),
            (f"{name} = {self.leaf(scope, F32)}", f"{name} < 2.5", f"{name} = 2.5"),
            ("pass", f"simt.atomic_add(queue[blk, warp], 1) % 64 < {self.pick(9, 20)}", "pass"),
        )
        return [start, *suite(f"while {test}", [step, *self.body(inner)])]

    def _exit(self, scope, alone, together, last):
        if not (alone or together):
            return None
        inner = scope.divided() if alone else scope.nested()
        condition = self.condition(scope) if alone else self.uniform(scope, BOOL)
        lines = (self.statements(inner, 1) if self.chance(0.5) else []) + last(inner)
        lines = suite(f"if {condition}", lines)
        if self.chance(0.2):
            other = scope.divided() if alone else scope.nested()
            leaving = (
                [self.pick("break", "continue")] if scope.may_break and self.chance(0.4) else []
            )
            return lines + suite("else", self.statements(other, 1) + leaving)
        return lines + (self.accumulation(scope) if self.chance(0.6) else [])

    @rule(9)
    def loop_break(self, scope):
        return self._exit(scope, scope.may_break, scope.may_break_together, lambda _: ["break"])

    @rule(7)
    def loop_continue(self, scope):
        return self._exit(scope, scope.may_break, scope.may_break_together, lambda _: ["continue"])

    @rule(2.5)
    def early_return(self, scope):
        if scope.result is not None:
            return None
        together = scope.may_return_together and self.chance(0.3)
        self.all_threads_live &= not (scope.may_return or together)
        return self._exit(scope, scope.may_return, together, lambda s: [*self.dump(s), "return"])

    @rule(10)
    def helper_return(self, scope):
        if scope.result is None:
            return None
        return self._exit(scope, scope.may_return, scope.may_return_together, self.returning)

    def returning(self, scope):
        target = self.target(scope)
        if self.chance(0.3):
            return [f"return {self.value(scope, scope.result, 1)}"]
        return [f"return {converted(target.name, target.dtype, scope.result)}"]

    def dump(self, scope):
        """Stores the variables, so that a wrong one shows."""
        variables = [v for v in scope.variables if v.is_writable]
        words = [converted(v.name, v.dtype, I64) for v in variables if not v.dtype.is_float]
        reals = [v.name for v in variables if v.dtype.is_float]
        mixed = " + ".join(f"{word} * {2 * k + 1}" for k, word in enumerate(words))
        lines = [f"last[gid] = {mixed}"] if words else []
        return lines + [f"last_reals[{k % COLUMNS}, gid] = {name}" for k, name in enumerate(reals)]

    @rule(2.5)
    def helper_call(self, scope):
        dtype = self.any_dtype()
        call = self.call_of_helper(scope, dtype)
        return call and self.absorb(scope, lambda to: converted(call, dtype, to))

    @rule(3)
    def group(self, scope):
        name, lines = self.fresh("g"), []
        widest = scope.segment if self.is_checked else math.gcd(self.threads, 32)
        if widest == 1 or self.chance(0.35):
            size, making = 0, "simt.coalesced_threads()"
        else:
            size = text = self.pick(widest, *(s for s in (2, 4, 8, 16) if s < widest))
            parent = "simt.this_thread_block()"
            if self.chance(0.3):
                parent = f"simt.tiled_partition({parent}, {widest})"
            if self.chance(0.3):
                size, text = size // 2, f"{size} >> ({self.uniform(scope, I32, 0)} & 1)"
            making = f"simt.tiled_partition({parent}, {text})"
        if self.chance(0.4) and (not size or widest <= scope.segment):
            lines = [f"{(predicate := self.fresh('k'))} = {self.value(scope, BOOL, 1)}"]
            size, making = 0, f"simt.binary_partition({making}, {predicate})"
        # A thread that left would be missed by the other members.
        changes = {"may_break": False, "may_return": False} if self.is_checked else {}
        inner = scope.divided(scope.segment, groups=((name, size),), **changes)
        uses = self.absorb(inner, lambda dtype: self.group_method(inner, dtype, 1))
        uses += self.statements(inner, 1)
        self.features.add("group_method")
        if lines and self.chance(0.5) and not self.is_checked:
            uses = suite(f"if {predicate}", uses)
        return [*lines, f"{name} = {making}", *uses]

    def barrier(self):
        return self.pick(*["simt.syncthreads()"] * 3, "simt.this_thread_block().sync()")

    def _between_barriers(self, scope, **changes):
        return scope.divided(scope.segment, may_break=False, may_return=False, **changes)

    def _publish(self, scope, container):
        element, dtype = f"{container}[{self.slot('tid')}]", self.dtypes["ping"]
        source = dtype if dtype.is_float else self.word()
        lines = [f"{element} = {self.value(scope, source, 1)}"]
        if self.chance(0.3):
            lines += suite(
                f"if {self.condition(scope)}", [f"{element} = {self.leaf(scope, source)}"]
            )
        return lines

    def _collect(self, scope, container, thread=None, block="blk"):
        count = self.threads
        thread = thread or self.pick(
            f"({count - 1} - tid)", f"((tid + 33) % {count})", "(tid // 2)"
        )
        slot = self.slot(thread, block)
        return self.absorb(scope, lambda dtype: self.element("ping", slot, dtype, container))

    @rule(2)
    def lone_barrier(self, scope):
        return [self.barrier()] if scope.is_converged else None

    @rule(4)
    def stepping_loop(self, scope):
        """A barrier anywhere among the statements of a loop or a branch that all threads take."""
        if not scope.is_converged or scope.loops >= 2:
            return None
        inner = scope.nested(loops=scope.loops + 1)
        lines = [*self.statements(inner, self.pick(0, 1)), self.barrier()]
        for _ in range(self.pick(1, 2)):
            lines += self.pick(self.accumulation, self.assignment, self.warp_operation)(inner)
        loop = f"for {self.fresh('k')} in pl.range({self.pick('2', 'n & 3')})"
        return suite(self.pick(loop, loop, f"if {self.uniform(scope, BOOL)}"), lines)

    @rule(5)
    def exchange(self, scope):
        if not scope.is_converged:
            return None
        lines = [*self._publish(scope, "ping"), self.barrier(), *self._collect(scope, "ping")]
        if self.chance(0.4):
            lines += self.statements(self._between_barriers(scope, published="ping"), 1)
        return [*lines, self.barrier()]

    @rule(1.5)
    def segment_exchange(self, scope):
        if not scope.is_converged or scope.segment == 1:
            return None
        group = self.fresh("g")
        return [
            f"{group} = simt.tiled_partition(simt.this_thread_block(), {scope.segment})",
            *self._publish(scope, "ping"),
            f"{group}.sync()",
            *self._collect(scope, "ping", f"(tid ^ {self.rng.randrange(1, scope.segment)})"),
            f"{group}.sync()",
        ]

    @rule(3)
    def ping_pong(self, scope):
        if not scope.is_converged or scope.loops >= 2:
            return None
        source, target = self.fresh("c"), self.fresh("c")
        inner = self._between_barriers(scope, published=source, loops=scope.loops + 1)
        trip = [*self._collect(inner, source), *self._publish(inner, target), self.barrier()]
        trip.append(f"{source}, {target} = {target}, {source}")
        return [
            f"{source}, {target} = ping, pong",
            *self._publish(scope, source),
            self.barrier(),
            *suite(
                f"for {self.fresh('k')} in pl.range({self.uniform(scope, I32, 0)} % 3 + 1)", trip
            ),
            *self._collect(scope, source),
            self.barrier(),
        ]

    @rule(2)
    def histogram(self, scope):
        if not scope.is_converged or self.form == "whole":
            return None
        dtype, k = self.dtypes["bins"], self.fresh("k")
        inner = self._between_barriers(scope, bins=self.pick(*atomic_kinds(dtype)))
        clear = [f"bins[{k} // {BINS}, {k} % {BINS}] = {k} % 3"]
        count = math.prod(self.shapes["bins"])
        self.features.add("tile_atomic")
        return [
            *suite(f"for {k} in pl.range(tid, {count}, {self.threads})", clear),
            self.barrier(),
            *self.tile_atomic(inner),
            *self.statements(inner, 1),
            self.barrier(),
            *self.absorb(scope, lambda to: self.element("bins", f"0, tid % {BINS}", to)),
            self.barrier(),
        ]

    def _runs_once_everywhere(self, scope):
        return scope.is_converged and scope.depth == 0 and self.all_threads_live

    @rule(4)
    def grid_exchange(self, scope):
        if not (self._runs_once_everywhere(scope) and self.form == "whole" and self.blocks <= 64):
            return None
        collect = self._collect(scope, "pong", block=f"(blk + 1) % {self.blocks}")
        sync = "simt.this_grid().sync()"
        return [*self._publish(scope, "pong"), sync, *collect, sync]

    def _message_row(self, scope):
        if not self._runs_once_everywhere(scope) or self.messages == MESSAGES:
            return None
        self.messages += 1
        return self.messages - 1

    @rule(2)
    def ticket(self, scope):
        """Whichever thread comes last adds up what all have posted."""
        if (row := self._message_row(scope)) is None:
            return None
        total, k, everyone = self.fresh("k"), self.fresh("k"), self.blocks * self.threads
        ticket = self.atomic("add", "flags", f"{row}, 0", "1")
        summing = [
            f"{total} = 0",
            *suite(f"for {k} in pl.range({everyone})", [f"{total} += mail[{row}, {k}]"]),
            f"mail[{row}, {everyone}] = {total}",
        ]
        return [
            f"mail[{row}, gid] = {self.leaf(scope, I32)}",
            "simt.threadfence()",
            *suite(f"if {ticket} == {everyone - 1}", summing),
        ]

    @rule(2)
    def poll(self, scope):
        """Warps pass a value up or down a chain, in the block or in the grid."""
        if (row := self._message_row(scope)) is None:
            return None
        own, k, step = f"blk * {self.warps} + warp", self.fresh("k"), self.pick(1, -1)
        if self.blocks <= 64 and self.chance(0.5):
            rank, count, fence = own, self.blocks * self.warps, "threadfence"
        else:
            rank, count, fence = "warp", self.warps, "threadfence_block"
        read = self.atomic(self.pick("add", "or", "max"), "flags", f"{row}, {own} + {step}", "0")
        if self.chance(0.5):
            wait = suite(f"while {read} == 0", [self.pick("pass", "simt.nop(4)")])
        else:
            wait = suite("while True", suite(f"if {read} != 0", ["break"]))
        waits = f"{rank} != {count - 1 if step == 1 else 0} and lane % {self.pick(1, 3, 32)} == 0"
        post = [f"mail[{row}, {own}] = {k}", f"simt.{fence}()"]
        return [
            f"{k} = {self.leaf(scope, I32)}",
            *suite(f"if {waits}", [*wait, f"{k} += mail[{row}, {own} + {step}]"]),
            *suite("if lane == 0", [*post, self.atomic("exch", "flags", f"{row}, {own}", "1")]),
            *self.absorb(scope, lambda dtype: converted(k, I32, dtype)),
            *(self.exchange(scope) if self.chance(0.4) else []),
        ]

    def function_body(self, scope, count):
        """Statements that keep the block together, and then some from which threads may return."""
        together = self.rng.randint(0, count + 2) if scope.is_converged else 0
        lines = self.exchange(scope) if scope.depth and together and self.chance(0.4) else []
        lines += self.statements(scope, min(together, count))
        rest = replace(scope.divided(may_return=True), depth=scope.depth, variables=scope.variables)
        if together >= count:
            return lines, scope
        return lines + self.statements(rest, count - together), rest


_ALL = [name for name in RULES if name not in _EXPRESSIONS]
_SIMPLE = ["accumulation", "assignment", "store", "tensor_atomic", "tile_atomic"]
_SIMPLE += ["container_assignment", "warp_operation"]
