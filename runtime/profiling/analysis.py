"""From the events of a launch to its profile."""

from pypto_mlir.runtime.profiling.advising import advice_for
from pypto_mlir.runtime.profiling.counting import counts_of
from pypto_mlir.runtime.profiling.estimating import estimate_of
from pypto_mlir.runtime.profiling.events import Events
from pypto_mlir.runtime.profiling.figures import Figures
from pypto_mlir.runtime.profiling.launch import Launch
from pypto_mlir.runtime.profiling.sampling import timeline_of
from pypto_mlir.runtime.profiling.simulation import Simulation
from pypto_mlir.runtime.profiling.steps import steps_of


def analyse(events: Events, figures: Figures, is_warm: bool, most_spans: int) -> Launch:
    program, steps = events.program, steps_of(events, figures)
    simulation = Simulation(events, steps, figures, is_warm)
    run = simulation.run(steps, finds_path=True)
    estimate, timeline = estimate_of(simulation, run), timeline_of(simulation, run, most_spans)
    # A gain means little while part of the work counts as free.
    advice = () if estimate.untimed else advice_for(simulation, steps, run)
    counts, line = counts_of(events, steps, figures), program.line_of(program.kernel)
    return Launch(
        program.name, events.blocks, line, counts, estimate, advice, timeline, program.source
    )
