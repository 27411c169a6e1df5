"""Has the data shifted, how much, where, and does it matter: tests, explanations and a monitor."""

from kernelshift.shift.monitoring.monitor import Alarm, DriftMonitor, Observation
from kernelshift.shift.monitoring.reference import ColumnAlarm
from kernelshift.shift.pairwise import mmd_matrix
from kernelshift.shift.per_column import ColumnShift
from kernelshift.shift.two_sample import MMDResult, mmd_test

__all__ = [
    "Alarm",
    "ColumnAlarm",
    "ColumnShift",
    "DriftMonitor",
    "MMDResult",
    "Observation",
    "mmd_matrix",
    "mmd_test",
]
