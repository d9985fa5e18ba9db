"""The exception names of both generations of the language.

A compile error is an instance of one class from each, because the older names are all aliases of
the newer base class.
"""

from pypto_mlir.errors import *
from pypto_mlir.errors import CompileError

PyptoProError = CompileError

ParserError = ParserSyntaxError = ParserTypeError = FinalRejectionError = CompileError
UndefinedVariableError = UnsupportedFeatureError = InvalidOperationError = CompileError
SSAViolationError = ScopeIsolationError = CompileError
