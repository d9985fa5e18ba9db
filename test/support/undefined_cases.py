"""What the cases of the undefined-data check share."""

from support.checked_cases import lines_of

HELPERS = """
def load(target, source, rows, columns, row=0, column=0):
    pl.set_validshape(target, [rows, columns])
    pl.load(target, source, [row, column])
    pl.system.bar_all()

def store(target, source, rows, columns):
    pl.system.bar_all()
    pl.set_validshape(source, [rows, columns])
    pl.store(target, source, [0, 0])
    pl.system.bar_all()

def steer(value):
    if value > 1.0:
        pl.system.bar_all()
"""


def calls_in(finding):
    return [line.rpartition("= ")[2].partition("(")[0] for line in lines_of(finding)]
