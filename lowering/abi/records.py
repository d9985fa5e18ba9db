"""Records: C-like structs of 64-bit words, which generated code and the host both read by name.

    class Share(Record):
        next = Word()
        end = Word()

    Share(pointer).next.load()

`pointer` is a `Val` while IR is being written, and a `HostPointer` in the running Python program.
On the class itself a field gives its place: `Share.end.offset` is 8, and `Share.SIZE` is 16.
"""

from collections.abc import Iterator
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar, overload

WORD_BYTES = 8

ViewT = TypeVar("ViewT")
RecordT = TypeVar("RecordT", bound="Record")


class HostPointer(NamedTuple):
    """An address in a buffer of the host's, with the methods of `Val` that records use."""

    words: memoryview
    offset: int = 0

    @property
    def word(self) -> int:
        """The index in `words`."""
        return self.offset // WORD_BYTES

    def at(self, offset: int) -> "HostPointer":
        return HostPointer(self.words, self.offset + offset)

    def to_pointer_slot(self) -> "HostPointer":
        return self

    def load(self) -> int:
        return self.words[self.offset // WORD_BYTES]

    def store(self, value: int) -> None:
        self.words[self.offset // WORD_BYTES] = value

    def exchange(self, value: int) -> int:
        """Stores a value, and gives the one that it replaces."""
        old = self.load()
        self.store(value)
        return old

    def bytes(self, size: int) -> memoryview:
        """A view of the bytes from here on."""
        return self.words.cast("B")[self.offset : self.offset + size]

    def clear(self, size: int) -> None:
        self.bytes(size)[:] = bytearray(size)


ORIGIN = HostPointer(memoryview(b""))
"""A pointer for finding the place of a nested field, as in `Launch(ORIGIN).blocks.end.word`."""


class Field(Generic[ViewT]):
    """A member of a `Record`. It lies after the one before it, at a multiple of `alignment`."""

    def __init__(self, size: int = WORD_BYTES, *, alignment: int = WORD_BYTES) -> None:
        self.size, self.alignment, self.offset = size, alignment, 0

    @property
    def word(self) -> int:
        """The offset in words, for host code that indexes a buffer directly to save time."""
        return self.offset // WORD_BYTES

    def view(self, pointer: Any) -> ViewT:
        """What a record gives for this field, which lies at `pointer`."""
        return pointer

    @overload
    def __get__(self, record: None, owner: type) -> Self: ...

    @overload
    def __get__(self, record: "Record", owner: type) -> ViewT: ...

    def __get__(self, record: "Record | None", owner: type) -> Self | ViewT:
        return self if record is None else self.view(record.ptr.at(self.offset))


class Word(Field[Any]):
    """A 64-bit integer."""


class Bytes(Field[Any]):
    """Storage whose contents have no layout here, such as a `jmp_buf`."""


class Pointer(Field[Any]):
    """An address, which `load` gives as a pointer."""

    def view(self, pointer: Any) -> Any:
        return pointer.to_pointer_slot()


class Nested(Field[RecordT]):
    """A record inside a record."""

    def __init__(self, cls: type[RecordT], *, alignment: int = WORD_BYTES) -> None:
        super().__init__(cls.SIZE, alignment=max(alignment, cls.ALIGNMENT))
        self._cls = cls

    def view(self, pointer: Any) -> RecordT:
        return self._cls(pointer)


class Items(Generic[ViewT]):
    """The items of an `Array`. An index may be known only at run time, and is not checked."""

    def __init__(self, pointer: Any, item: Field[ViewT], length: int) -> None:
        self.ptr, self._item, self._length = pointer, item, length

    def __getitem__(self, index: Any) -> ViewT:
        return self._item.view(self.ptr.at(index * self._item.size))

    def __iter__(self) -> Iterator[ViewT]:
        return self.first(self._length)

    def first(self, count: int) -> Iterator[ViewT]:
        return (self[index] for index in range(count))


class Array(Field[Items[ViewT]]):
    """Several fields of one kind."""

    def __init__(self, item: Field[ViewT], length: int) -> None:
        super().__init__(item.size * length, alignment=item.alignment)
        self.item, self.length = item, length

    def view(self, pointer: Any) -> Items[ViewT]:
        return Items(pointer, self.item, self.length)


class FlexibleArray(Array[ViewT]):
    """A record's last field, whose length varies. As in C, the record's `SIZE` leaves it out."""

    def __init__(self, item: Field[ViewT]) -> None:
        super().__init__(item, 0)

    def end(self, length: int) -> int:
        """The size of the record when it has this many items."""
        return self.offset + length * self.item.size


class Record:
    """A struct at the address `ptr`, whose fields are laid out in the order of their definition."""

    SIZE: ClassVar[int]
    ALIGNMENT: ClassVar[int]
    FIELDS: ClassVar[dict[str, Field[Any]]]

    def __init_subclass__(cls) -> None:
        assert not hasattr(cls, "FIELDS"), "nest a record instead of inheriting from it"
        cls.FIELDS = {name: value for name, value in vars(cls).items() if isinstance(value, Field)}
        end, cls.ALIGNMENT = 0, max(field.alignment for field in cls.FIELDS.values())
        for field in cls.FIELDS.values():
            field.offset = round_up(end, field.alignment)
            end = field.offset + field.size
        cls.SIZE = round_up(end, cls.ALIGNMENT)

    def __init__(self, ptr: Any) -> None:
        self.ptr = ptr

    @classmethod
    def item(cls, first: Any, index: Any) -> Self:
        """One record of the array that starts at the pointer `first`."""
        return cls(first.at(index * cls.SIZE))

    def assign(self, **values: Any) -> None:
        """Stores into the named fields."""
        for name, value in values.items():
            getattr(self, name).store(value)


def round_up(size: int, multiple: int) -> int:
    return size + -size % multiple
