"""Random expressions of SIMT code, as text. Each has exactly the dtype that is asked for.

None faults in a thread that evaluates it, though many would in a lane that is left out.
"""

from dataclasses import dataclass, field, replace

from reference.simt import thread_values
from reference.simt.thread_values import F16, F32, I8, I16, I32, I64, U8, U16, U32, U64


class BOOL:
    """Stands beside the model's dtypes."""

    name, numpy, is_float = "BOOL", bool, False


WORDS, NARROW, FLOATS = (I32, U32, I64, U64), (I8, U8, I16, U16), (F32, F16)
SHORT_NAMES = {dtype: f"{dtype.name[0]}{dtype.width}" for dtype in thread_values.DTYPES}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
SHUFFLES = ("shfl", "shfl_up", "shfl_down", "shfl_xor")
TABLES = {"PRIMES": (2, 3, 5, 7, -11, 13), "WEIGHTS": (0.5, -1.25, 3.0, 0.0, 8.0, 1.5)}

RULES = {}
"""The weight of each way to make an expression or a statement, by its method's name."""


def rule(weight):
    """Marks a method that gives text, or `None` where it does not apply."""

    def mark(method):
        RULES[method.__name__] = weight
        return method

    return mark


@dataclass(frozen=True)
class Variable:
    name: str
    dtype: object
    is_uniform: bool = False
    is_writable: bool = True
    sample: object = None
    """For the counter of a loop, a value that it is likely to take."""


@dataclass
class Scope:
    """What is known at a point of the program."""

    variables: list = field(default_factory=list)
    depth: int = 0
    loops: int = 0
    is_converged: bool = False
    """Whether all threads of the block are here together."""
    segment: int = 1
    """The lanes of each aligned run of this size are all active, or none is."""
    may_break: bool = False
    may_return: bool = False
    """Like `may_break`, for any thread on its own."""
    may_break_together: bool = False
    may_return_together: bool = False
    result: object = None
    """The dtype that the function returns."""
    groups: tuple = ()
    """The names and kinds of the groups whose methods may be called."""
    source: str | None = None
    """A variable that holds `data` or `twin`."""
    published: str | None = None
    """The shared container that the block may read, and may not write."""
    bins: str | None = None
    """The kind of atomic that the block is applying to the tile of that name."""

    def nested(self, **changes):
        return replace(self, variables=list(self.variables), depth=self.depth + 1, **changes)

    def divided(self, segment=1, **changes):
        """The scope under a condition that is the same only within runs of `segment` lanes."""
        return self.nested(
            is_converged=False,
            segment=min(segment, self.segment),
            may_break_together=False,
            may_return_together=False,
            **{"groups": (), **changes},
        )


def cast(text, dtype):
    return f"simt.cast({text}, {SHORT_NAMES[dtype]})"


def converted(text, source, target):
    """`text` as `target`, by way of the casts that the language has."""
    if source is target:
        return text
    if target is BOOL:
        return f"({text} != 0)"
    if source is BOOL:
        return converted(f"({text} + 0)", I64, target)
    if F16 in (source, target) and F32 not in (source, target):
        return converted(converted(text, source, F32), F32, target)
    if source in NARROW and target is F32:
        return cast(cast(text, I32), F32)
    return cast(text, target)


class Expressions:
    """The part of `Program` that makes expressions.

    Their rules take the scope, the dtype and the depth that is left. Those of `_UNIFORM` give a
    value that is the same in the whole block while `only_uniform` is set.
    """

    only_uniform = False

    def pick(self, *choices):
        return self.rng.choice(choices)

    def chance(self, probability):
        return self.rng.random() < probability

    def apply_one(self, names, *arguments):
        while True:
            (name,) = self.rng.choices(names, [self.weights[name] for name in names])
            if (text := getattr(self, name)(*arguments)) is not None:
                self.features.add(name)
                return text

    def any_dtype(self):
        return self.pick(I32, I32, I32, U32, U32, I64, I64, U64, F32, F32, F16, BOOL)

    def word(self):
        return self.pick(I32, I32, U32, U32, I64, I64, U64)

    def value(self, scope, dtype, depth=2):
        if depth <= 0:
            return self.leaf(scope, dtype)
        if not self.only_uniform and self.chance(0.12):
            return self.uniform(scope, dtype, depth)
        names = _UNIFORM if self.only_uniform else _UNIFORM + _VARYING
        return self.apply_one(names, scope, dtype, depth - 1)

    def uniform(self, scope, dtype, depth=1):
        before, self.only_uniform = self.only_uniform, True
        text = self.value(scope, dtype, depth)
        self.only_uniform = before
        return text

    def condition(self, scope, depth=1):
        return self.value(scope, BOOL if self.chance(0.93) else self.pick(I32, U64, F32), depth)

    def below(self, scope, limit, depth=0):
        """An integer in `range(limit)`."""
        text = self.value(scope, self.word(), depth)
        is_mask = limit & (limit - 1) == 0 and self.chance(0.7)
        return f"({text} & {limit - 1})" if is_mask else f"({text} % {limit})"

    def constant(self, dtype):
        if dtype is BOOL:
            return self.pick("True", "False")
        if dtype.is_float:
            return cast(self.pick(0.0, 0.1, -1.5, 3.0, 1000.0, 0.333), dtype)
        ends = (dtype.least + self.rng.randrange(1, 40), dtype.greatest - self.rng.randrange(40))
        return cast(self.pick(0, 1, 2, 3, 7, 31, 100, *ends), dtype)

    def operand(self, number, dtype):
        """A number that leaves the dtype of a binary operation at `dtype`."""
        number = dtype.fit(number)
        return str(number) if dtype.width == 64 and abs(number) < 1000 else cast(number, dtype)

    def leaf(self, scope, dtype):
        """A name, so that it has no effects and may be repeated."""
        known = [v for v in scope.variables if v.is_uniform or not self.only_uniform]
        fitting = [v for v in known if v.dtype is dtype]
        if not fitting or self.chance(0.25):
            fitting = [v for v in known if v.dtype in WORDS or self.chance(0.3)]
        (chosen,) = self.rng.choices(fitting, range(2, len(fitting) + 2))
        if dtype is BOOL and chosen.dtype in WORDS:
            return f"({chosen.name} % {self.pick(2, 3, 5)} {self.pick('==', '!=')} 1)"
        return converted(chosen.name, chosen.dtype, dtype)

    @rule(3)
    def variable(self, scope, dtype, depth):
        return self.leaf(scope, dtype)

    @rule(0.7)
    def typed_constant(self, scope, dtype, depth):
        return None if dtype is BOOL and self.chance(0.8) else self.constant(dtype)

    @rule(2.5)
    def disguised(self, scope, dtype, depth):
        """A uniform value that no analysis will take for one."""
        if not self.only_uniform:
            return None
        zero = converted("(tid * tid >> 30)", I64, dtype)
        return f"({self.value(scope, dtype, depth)} {'!=' if dtype is BOOL else '-'} {zero})"

    @rule(8)
    def arithmetic(self, scope, dtype, depth):
        if dtype is BOOL:
            return None
        if dtype.is_float:
            symbol, lesser = self.pick(*"++-**/"), [F16, I32, I64] if dtype is F32 else []
        else:
            symbol, lesser = self.pick(*"++--**^^&|"), [I32, U32] if dtype.width == 64 else []
        lhs, other = self.value(scope, dtype, depth), self.pick(dtype, dtype, dtype, *lesser)
        if self.chance(0.25):
            small = not dtype.is_float and self.chance(0.6)
            number = self.operand(self.rng.randrange(1, 9), dtype) if small else None
            return f"({lhs} {symbol} {number or self.constant(dtype)})"
        if other is not dtype and self.chance(0.5):
            return f"({self.value(scope, other, depth)} {symbol} {lhs})"
        if dtype in WORDS and self.chance(0.15):
            other = self.pick(*(word for word in WORDS if word.width == dtype.width))
        return f"({lhs} {symbol} {self.value(scope, other, depth)})"

    @rule(2)
    def by_a_constant(self, scope, dtype, depth):
        if dtype is BOOL:
            return None
        if dtype.is_float:
            return f"({self.value(scope, dtype, depth)} % {cast(self.pick(2.5, -3.0), dtype)})"
        symbol = self.pick("//", "%", ">>", "<<")
        numbers = (1, 2, 3, 5) if symbol in "<<>>" else (2, 3, 7, 32, 48, 64, -1, -4)
        number = self.operand(self.pick(*numbers), dtype)
        return f"({self.value(scope, dtype, depth)} {symbol} {number})"

    @rule(1.5)
    def function(self, scope, dtype, depth):
        if dtype is BOOL:
            return None
        forms = ["(-{})", "simt.min({}, {})", "simt.max({}, {})"]
        forms += ["simt.sqrt({})"] if dtype.is_float else ["(~{})", "min({}, {})", "max({}, {})"]
        forms += ["simt.abs({})"] if dtype not in (U32, U64) else []
        if dtype is I32 and self.chance(0.3):
            name, operand = self.pick(("popcount", U32), ("popcount", U64), ("ffs", I32))
            return f"simt.{name}({self.value(scope, operand, depth)})"
        form = self.pick(*forms)
        return form.format(*(self.value(scope, dtype, depth) for _ in range(form.count("{}"))))

    @rule(1.5)
    def conversion(self, scope, dtype, depth):
        source = self.any_dtype()
        text = self.value(scope, source, depth)
        if source in WORDS and self.chance(0.3):
            text = cast(text, source := self.pick(*NARROW))
            text, source = cast(text, I32), I32
        return converted(text, source, dtype)

    @rule(9)
    def comparison(self, scope, dtype, depth):
        if dtype is not BOOL:
            return None
        if self.chance(0.6):
            limit = self.pick(2, 3, 4, 5, 8)
            lhs, rhs = self.below(scope, limit, depth), self.rng.randrange(1, limit)
            return f"({lhs} {self.pick('<', '>=', '==', '!=')} {rhs})"
        left = self.pick(*WORDS, *FLOATS)
        lhs, rhs = (self.value(scope, d, depth) for d in (left, self.pick(left, left, I32, U32)))
        return f"({lhs} {self.pick(*COMPARISONS)} {rhs})"

    @rule(0.7)
    def membership(self, scope, dtype, depth):
        if dtype is not BOOL:
            return None
        among = self.pick("(0, 2, 5)", "PRIMES", "pl.range(1, 7, 2)")
        return f"({self.below(scope, 8, depth)} {self.pick('in', 'not in')} {among})"

    @rule(5)
    def short_circuit(self, scope, dtype, depth):
        if dtype is not BOOL:
            return None
        lhs = self.condition(scope, max(depth, self.chance(0.3)))
        rhs = self.condition(scope.divided(), max(depth, self.chance(0.5)))
        return f"({self.pick('', '', 'not ')}{lhs} {self.pick('and', 'or')} {rhs})"

    @rule(2)
    def conditional(self, scope, dtype, depth):
        arms = [dtype, dtype]
        if dtype in _MEETING and self.chance(0.3):
            arms = self.rng.sample(_MEETING[dtype], 2)
        condition = self.condition(scope)
        true, false = (self.value(scope.divided(), arm, depth) for arm in arms)
        text = f"({true} if {condition} else {false})"
        # The model's types are dynamic, so it needs the cast.
        return text if arms[0] is arms[1] else cast(text, dtype)

    @rule(1)
    def table(self, scope, dtype, depth):
        name, element = self.pick(("PRIMES", I64), ("WEIGHTS", F32))
        text = f"{name}[{self.below(scope, len(TABLES[name]), depth)}]"
        return converted(text, element, dtype)

    @rule(0.8)
    def tuple_element(self, scope, dtype, depth):
        elements = [self.value(scope, dtype, depth) for _ in range(self.pick(2, 3))]
        return f"({', '.join(elements)})[{self.below(scope, len(elements))}]"

    def hazard(self, scope, dtype):
        """A guard, and a value that faults in some thread where the guard is false."""
        word = dtype if dtype in WORDS else self.word()
        is_uniform = self.only_uniform or self.chance(0.4)
        leaf = self.uniform(scope, word, 0) if is_uniform else self.leaf(scope, word)
        leaf = f"({leaf} + {cast('n', word)})"  # A constant that is out of range would be refused.
        small, lhs = f"({leaf} & {self.operand(self.pick(1, 3), word)})", self.leaf(scope, word)
        kind = self.pick("division", "division", "shift", "lookup", "load", "load")
        self.features.add(f"guarded {kind}")
        if kind == "division":
            divisor = self.pick(small, f"({small} - {self.operand(1, word)})")
            guard, text = f"{divisor} != 0", f"({lhs} {self.pick('//', '%')} {divisor})"
        elif kind == "shift":
            count = f"({small} * {self.operand(word.width - 1, word)} + {self.operand(0, word)})"
            count = self.pick(count, f"({small} + {self.operand(word.width - 1, word)})")
            guard = f"{count} < {word.width}"
            text = f"({cast(lhs, word)} {self.pick('<<', '>>')} {count})"
        elif kind == "lookup":
            guard, text, word = f"{small} < 1", f"PRIMES[{small} * {1 << 33} + 5]", I64
        else:
            index = f"{small} * {self.pick(1 << 20, 1 << 40, 999)} + {self.below(scope, 8)}"
            guard, text, word = f"{small} == 0", f"data[{index}]", self.dtypes["data"]
        if self.chance(0.5):  # It is then not the guard that makes the warp skip the hazard.
            guard = f"({guard}) & {self.leaf(scope, BOOL)}"
        return f"({guard})", converted(cast(text, word), word, dtype)

    @rule(2)
    def guarded(self, scope, dtype, depth):
        guard, text = self.hazard(scope, dtype)
        if dtype is BOOL:
            return self.pick(f"({guard} and {text})", f"(not {guard} or {text})")
        return f"({text} if {guard} else {self.leaf(scope, dtype)})"

    def element(self, name, indices, dtype, container=None):
        """An element of the container `name`, or of another one of its type, as `dtype`."""
        text, source = f"{container or name}[{indices}]", self.dtypes[name]
        if source in NARROW:
            text, source = cast(text, I32), I32
        return converted(text, source, dtype)

    def either(self, scope, first, second):
        """One of two containers, chosen at run time."""
        self.features.add("chosen container")
        if self.chance(0.5):
            return f"({first}, {second})[{self.below(scope, 2)}]"
        return f"({first} if {self.condition(scope)} else {second})"

    @rule(3)
    def load(self, scope, dtype, depth):
        name = "reals" if dtype.is_float else self.pick("data", "data", "matrix")
        indices = ", ".join(self.below(scope, extent, depth) for extent in self.shapes[name])
        if name == "data" and scope.source and not self.only_uniform:
            return self.element(name, indices, dtype, scope.source)
        is_chosen = name == "data" and self.chance(0.3)
        return self.element(name, indices, dtype, is_chosen and self.either(scope, name, "twin"))

    def affine(self, scope):
        """A mostly affine function of the position, and its value in some thread."""
        counters = {v.name: v.sample for v in scope.variables if v.sample is not None}
        thread = self.sample_thread() | counters
        text = self.pick(*["tid"] * 3, "lane", "gid", "pos.x", "pos.x", "pos.y", "pos.z")
        if counters and self.chance(0.4):
            text = self.pick(*counters)
        for _ in range(self.pick(0, 1, 1, 2, 2, 3, 4)):
            text = self._affine_step(text, eval(text, thread), counters)
        return text, eval(text, thread)

    def _affine_step(self, text, sample, counters):
        dtype = self.pick(sample.dtype, sample.dtype, I64)
        match self.pick("add", "add", "wrap", "wrap", "scale", "divide", "cast", "cast", "other"):
            case "add":
                number = self.operand(self.pick(1, 3, 16, 32, 33, 64), dtype)
                return self.pick("({} + {})", "({} - {})", "({1} - {0})").format(text, number)
            case "wrap":  # Some warp then straddles an end of a range.
                end = self.pick(dtype.greatest + 1, 1 << 31, 1 << 32, 0)
                return f"({text} + {self.operand(end - sample.number, dtype)})"
            case "scale":
                symbol = self.pick("*", "*", "<<")
                factors = (2, 3, 4, -1, -2, 0, 1 << 26, 1 << 27, (1 << 31) + 1)
                number = self.pick(*factors) if symbol == "*" else self.pick(1, 2, 5, 27, 31)
                return f"({text} {symbol} {self.operand(number, dtype)})"
            case "divide":
                symbol, number = self.pick(
                    *[(symbol, size) for symbol in ("//", "%") for size in (32, 32, 64, 16, 48)],
                    *[(">>", 5), (">>", 4), (">>", 6), ("&", 31), ("&", 63), ("&", -32)],
                    *[("^", 1), ("|", 32), ("^", 32)],
                )
                return f"({text} {symbol} {self.operand(number, dtype)})"
            case "cast":
                narrowed = cast(text, self.pick(*NARROW)) if self.chance(0.2) else text
                return cast(narrowed, self.word())
        row = f"pos.y * {self.pick(self.block[0], 'simt.block_dim().x')}"
        other = self.pick("n", "u", "tid", "lane", row, "blk", *counters)
        return f"({text} {self.pick(*'++-')} {other})"

    @rule(5)
    def position(self, scope, dtype, depth):
        text, sample = self.affine(scope)
        if dtype is not BOOL:
            return converted(text, sample.dtype, dtype)
        near = self.operand(sample.number + self.pick(-1, 0, 0, 1), self.pick(sample.dtype, I64))
        sides = self.rng.sample([text, self.pick(near, near, near, "n", "u", "lane")], 2)
        return f"({sides[0]} {self.pick(*COMPARISONS, '<', '>=')} {sides[1]})"

    def affine_index(self, scope, extent):
        """A guard, and an index that is in range under it, as it is in some thread."""
        text, sample = self.affine(scope)
        if not 0 <= sample.number < extent:
            dtype = self.pick(sample.dtype, I64)
            offset = sample.number - self.pick(0, extent - 1, self.rng.randrange(extent))
            text = f"({text} - {self.operand(offset, dtype)})"
        return self.pick("({0} >= 0 and {0} < {1})", "(({0} >= 0) & ({0} < {1}))").format(
            text, extent
        ), text

    @rule(3)
    def affine_load(self, scope, dtype, depth):
        name = "reals" if dtype.is_float else self.pick("data", "data", "matrix")
        *rows, columns = self.shapes[name]
        row = "".join(f"{self.pick('warp', 'pos.y', 'blk', 'lane')} % {r}, " for r in rows)
        if self.chance(0.3):
            return self.element(name, f"{row}{self.affine(scope)[0]} % {columns}", dtype)
        guard, index = self.affine_index(scope, columns)
        return f"({self.element(name, row + index, dtype)} if {guard} else {self.constant(dtype)})"

    @rule(0.7)
    def own_element(self, scope, dtype, depth):
        name = self.output_for(dtype)
        return self.element(name, self.own(name, self.column(scope)), dtype)

    @rule(8)
    def published_element(self, scope, dtype, depth):
        if not scope.published:
            return None
        slot = self.slot(self.below(scope, self.threads, depth))
        return self.element("ping", slot, dtype, scope.published)

    def lane_value(self, scope, dtype, depth):
        """An operand of a warp's operation, which shows little if all lanes have the same."""
        text = self.value(scope, dtype, depth)
        return text if self.chance(0.4) else f"({text} + {converted('lane', I32, dtype)})"

    @rule(2.5)
    def vote(self, scope, dtype, depth):
        name = self.pick("active_mask", "ballot", "ballot", "all", "any")
        predicate = "" if name == "active_mask" else self.value(scope, self.pick(BOOL, I32), depth)
        text, source = f"simt.warp_{name}({predicate})", I32 if name in ("all", "any") else U32
        if source is U32 and self.chance(0.3):
            text = f"({text} & simt.lanemask_{self.pick('eq', 'lt', 'le', 'gt', 'ge')}())"
        return converted(text, source, dtype)

    @rule(1.5)
    def reduction(self, scope, dtype, depth):
        source = dtype if dtype in (I32, U32, *FLOATS) else self.pick(I32, U32)
        kind, operand = self.pick("add", "add", "max", "min"), self.lane_value(scope, source, depth)
        return converted(f"simt.warp_reduce_{kind}({operand})", source, dtype)

    @rule(3)
    def shuffle(self, scope, dtype, depth):
        if dtype is BOOL:
            return None
        value, kind = self.lane_value(scope, dtype, depth), self.pick(*SHUFFLES)
        widest = scope.segment if self.is_checked else 32
        if widest == 1:
            return (
                f"simt.warp_shfl({value}, simt.ffs({cast('simt.warp_active_mask()', I32)}) - ONE)"
            )
        least = width = self.pick(widest, widest, *(w for w in (1, 2, 4, 8, 16) if w < widest))
        if width > 1 and self.chance(0.3):
            self.features.add("run-time width")
            least, width = width // 2, cast(f"{width} >> ({self.uniform(scope, I32, 0)} & 1)", I32)
        limit = least if kind == "shfl_xor" else self.pick(least, least, 4, 32)
        control = self.rng.randrange(limit)
        if self.chance(0.6):
            self.features.add("run-time control")
            control = cast(self.below(scope, limit), I32 if kind in ("shfl", "shfl_xor") else U32)
        return f"simt.warp_{kind}({value}, {control}{'' if width == 32 else f', {width}'})"

    @rule(25)
    def group_method(self, scope, dtype, depth):
        if not scope.groups:
            return None
        group, size = self.pick(*scope.groups)
        match self.pick("query", "vote", "vote", "shuffle", "shuffle"):
            case "query":
                query = self.pick("thread_rank", "size", "meta_group_rank", "meta_group_size")
                return converted(f"{group}.{query}()", U32, dtype)
            case "vote":
                name, source = self.pick(("any", I32), ("all", I32), ("ballot", U32))
                predicate = self.value(scope, self.pick(BOOL, BOOL, U32, I64), depth)
                return converted(f"{group}.{name}({predicate})", source, dtype)
        source, kind = I32 if dtype is BOOL else dtype, self.pick(*SHUFFLES[: 4 if size else 3])
        limit = size if kind == "shfl_xor" else self.pick(2, 4, 40)
        control = self.pick(self.rng.randrange(limit), self.below(scope, limit))
        text = f"{group}.{kind}({self.lane_value(scope, source, depth)}, {control})"
        return converted(text, source, dtype)

    def atomic(self, kind, name, indices, *operands):
        target = self.pick(f"{name}[{indices}]", f"{name}, [{indices}]")
        return f"simt.atomic_{kind}({', '.join([target, *operands])})"

    @rule(1.5)
    def atomic_result(self, scope, dtype, depth):
        """Each warp has elements of its own, so the order of warps does not show."""
        name, row = ("bins", "warp + 1") if scope.bins else ("counters", "blk, warp")
        source = self.dtypes[name]
        kind = self.pick("exch", "cas", *atomic_kinds(source))
        operands = [self.value(scope, source, depth)]
        if kind in ("cas", "inc", "dec"):
            operands = [
                converted(self.small(scope), I64, source) for _ in range(1 + (kind == "cas"))
            ]
        text = self.atomic(kind, name, f"{row}, {self.column(scope)}", *operands)
        return converted(text, source, dtype)

    def small(self, scope):
        """An I64 below 4 that is no constant."""
        return f"(({self.leaf(scope, I64)} + n) & 3)"

    @rule(1.5)
    def helper_result(self, scope, dtype, depth):
        return self.call_of_helper(scope.divided(), dtype)


def atomic_kinds(dtype):
    """Those whose updates commute, if all have the same kind and `Statements.update` makes them."""
    kinds = ["add", "max", "min"] + ["sub"] * (dtype is not F16)
    return kinds + ["and", "or", "xor"] * (dtype in WORDS) + ["inc", "dec"] * (dtype in (U32, U64))


_MEETING = {I64: (I32, U32, I64), F32: (F16, F32)}
"""Any two of these dtypes meet in the key."""
_UNIFORM = [
    *("variable", "typed_constant", "arithmetic", "by_a_constant", "function", "conversion"),
    *("comparison", "membership", "short_circuit", "conditional", "table", "tuple_element"),
    *("guarded", "load", "disguised"),
]
_VARYING = [name for name in RULES if name not in _UNIFORM]
