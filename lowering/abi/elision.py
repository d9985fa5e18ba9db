"""Copy elision's share of a core's header; see `lowering.elision`."""

from pypto_mlir.lowering.abi.records import Array, Bytes, Pointer, Record, Word

MAX_LOANS, LOAN_WORDS = 16, 9
MAX_MERGED_TILES, MERGED_TABLE_BYTES = 6, 512


class WorkerState(Record):
    surveyed = Word()


class CoreState(Record):
    loan_count = Word()
    merged_sweep = Pointer()


class Tables(Record):
    guard = Bytes(8 * LOAN_WORDS)
    loans = Bytes(8 * MAX_LOANS * LOAN_WORDS)
    merged_areas = Array(Word(), 1 + 4 * MAX_MERGED_TILES)
    merged_table = Bytes(MERGED_TABLE_BYTES)
