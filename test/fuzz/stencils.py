"""Random vector functions for `aliasing_kernels`, which read and write around their position.

Each takes the tiles `a`, `b` and `c`, a valid shape, and two run-time distances that are often
negative: `shift` in elements, and `skip` in whole blocks of them.
"""

PARAMETERS = "a, b, c, rows, columns, shift, skip"


class Chooser:
    def __init__(self, rng):
        self.rng = rng

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return self.rng.random() < probability


class Stencil(Chooser):
    def __init__(self, rng, dtype, pitch):
        super().__init__(rng)
        self.dtype, self.pitch, self.lanes = dtype, pitch, 256 // dtype.size
        self.block = self.lanes // 8
        self.strays = self.pick(1, 1, 1, 0.2, 0)
        """How much more than usual an access may be elsewhere. A map has none that is."""

    def load(self, tile):
        if not self.chance(0.45 * self.strays):
            return f"vf.load_align({tile}, at)"
        near = self.pick(-1, -1, 1, -3, "shift", "shift")
        far = self.pick(-self.block, self.block, -self.lanes, -self.pitch, self.pitch, "skip")
        return self.pick(
            *[f"vf.load({tile} + (at + {near}))"] * 4,
            *[f"vf.load_align({tile} + (at + {far}))"] * 3,
            f"vf.load_align({tile} + (at + {near}), dist=pl.LoadDist.BRC)",
            f"vf.load_align({tile}, at, dist=pl.LoadDist.{self.pick('BLK', 'E2B', 'UNPK')})",
            f"vf.load_align({tile}, {self.pick(self.lanes, 'skip')}, post_update=True)",
            f"vf.load_align({tile}, 0)",
            "vf.load_align(c, at)",
        )

    def store(self, tile, value):
        if not self.chance(0.35 * self.strays):
            return f"vf.store_align({tile}, {value}, mask, at)"
        far = self.pick(-self.block, self.block, -self.pitch, "skip", "skip", "shift")
        return self.pick(
            *[f"vf.store_align({tile} + (at + {far}), {value}, mask)"] * 2,
            f"vf.store({tile} + (at + {self.pick(0, 0, -1, 'shift')}), {value}, left)",
            f"vf.store_align({tile} + (at + {self.pick(0, far)}), {value}, vf.gt(x, y, full))",
            f"vf.store_align({tile}, {value}, full, at)",
            f"vf.store_align({tile}, {value}, mask, {self.lanes}, post_update=True)",
            f"vf.store_align({tile}, {value}, mask, at // 2, dist=pl.StoreDist.PACK)",
            f"vf.store_align({tile}, {value}, x, full, at, dist=pl.StoreDist.INTLV)",
            f"vf.store_align({tile}, {value}, mask, at, dist=pl.StoreDist.FIRST_ELEMENT)",
        )

    def step(self):
        mask, other = self.pick("mask", "mask", "full"), self.pick("y", "y", "x", "z")
        options = [f"vf.{name}(z, {other}, {mask})" for name in ("add", "sub", "mul", "max")]
        options += [f"vf.neg(z, {mask})", f"vf.abs(z, {mask})"]
        options += [f"vf.muls(z, {self.pick(-1, 1, 0, 3)}, {mask})", "vf.select(z, x, mask)"]
        options += [f"vf.adds(z, shift, {mask})", f"vf.select(z, y, vf.gt(z, x, {mask}))"]
        if self.dtype.is_float():
            options += [f"vf.div(z, {other}, {mask})", f"vf.min({other}, z, {mask})"]
        if self.chance(0.08):  # It shows the lanes that a tail would hide.
            return "vf.full(vf.reduce_max(z, full), full)"
        return self.pick(*options)

    def loops(self):
        """Their headers, the position, and the elements that are left."""
        size, lanes = f"rows * {self.pitch}", self.lanes
        by_rows = ["for row in pl.range(rows):", f"for column in pl.range(0, columns, {lanes}):"]
        count = f"({size} + {lanes - 1}) // {lanes}"
        return self.pick(
            *[(by_rows, f"row * {self.pitch} + column", "columns - column")] * 3,
            *[([f"for i in pl.range(0, {size}, {lanes}):"], "i", f"{size} - i")] * 2,
            ([f"for i in pl.range({count}):"], f"({count} - 1 - i) * {lanes}", f"{size} - at"),
        )

    def one_pass(self, first_tile):
        headers, position, left = self.loops()
        tail = f"vf.update_mask(left, dtype={self.dtype!r})"
        body = [f"at = {position}", f"left = {left}", f"mask = {self.pick(tail, tail, 'full')}"]
        body += [f"x = {self.load(first_tile)}", f"y = {self.load(self.pick('a', 'b', 'b'))}"]
        body += ["z = vf.move(x, full)"]
        body += [f"z = {self.step()}" for _ in range(self.pick(1, 2, 3))]
        body += [self.store("c", "z")]
        if self.chance(0.2 * self.strays):
            body += [self.store(self.pick("b", "b", "c"), self.pick("x", "z"))]
        lines = ["    " * depth + header for depth, header in enumerate(headers)]
        return lines + ["    " * len(headers) + line for line in body]

    def source(self, name):
        lines = [f"full = vf.create_mask(dtype={self.dtype!r})"]
        lines += self.one_pass(self.pick(*"aaaaac"))
        for _ in range(self.pick(0, 0, 0, 0, 1, 1, 2)):  # The earlier passes are drafts.
            lines += ["vf.mem_bar(mode=pl.MemBarMode.VST_VLD)", *self.one_pass("c")]
        if self.chance(0.05):  # Its addresses depend on data, so it works in Vec memory.
            index = f"vf.arange(0, dtype=pl.DT_UINT{self.dtype.width})"
            lines += [f"vf.store_align(b, vf.gather(a, {index}, full), full, 0)"]
        text = "".join(f"    {line}\n" for line in lines)
        return f"@pl.vector_function\ndef {name}({PARAMETERS}):\n{text}"
