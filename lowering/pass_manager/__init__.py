"""The pass manager: pipelines of our passes, xDSL's, a plugin's and an embedder's.

pipelines    `Pipeline`, a list of passes
parser       the textual form of a pipeline
options      the conversion of an option's text to its type
execution    running one pass, on a module or on the ops that it is anchored on
registry     passes and dialects by name, with those of `xdsl.universe` plugins
"""

from pypto_mlir.lowering.pass_manager.pipelines import (
    Pipeline,
    cpu_of,
    has_checks,
    has_external_passes,
    split_after_external,
    tool_passes,
)

__all__ = [
    "Pipeline",
    "cpu_of",
    "has_checks",
    "has_external_passes",
    "split_after_external",
    "tool_passes",
]
