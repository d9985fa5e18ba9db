"""The sites of an object, by kind. It skips the records of every kind that it does not ask for."""

from collections.abc import Callable
from typing import Any

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.aot import libc
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext


class SiteTable:
    """The sites of one kind. Their numbers may be sparse, so each also has a dense index."""

    def __init__(
        self,
        cx: FunctionContext,
        kind: type[abi.Description],
        is_wanted: Callable[[Any], bool] = lambda _: True,
    ) -> None:
        self._cx = cx
        self.sites: abi.Sites = {
            number: site
            for number, site in libc.object_of(cx).kernel_sites.items()
            if isinstance(site.description, kind) and is_wanted(site.description)
        }

    def index_of(self, number: Val) -> Val:
        """The index of the site with this number, or `len(sites)` if the table does not have it."""
        cx, count = self._cx, len(self.sites)
        numbers = libc.words(cx, [*self.sites, 0])

        def goes_on(index: Val) -> tuple[Val, list[Val]]:
            return (index < count) & numbers[index].load().ne(number), [index]

        return cx.while_(goes_on, lambda index: [index + 1], [cx.constant(0)])[0]

    def has(self, number: Val) -> Val:
        return self.index_of(number) < len(self.sites)

    def text(self, number: Val, text_of: Callable[[abi.Site], str], default: str = "") -> Val:
        """The C string that `text_of` gives for the site with this number, or else `default`."""
        texts = [*map(text_of, self.sites.values()), default]
        return libc.nth_string(self._cx, texts, self.index_of(number))
