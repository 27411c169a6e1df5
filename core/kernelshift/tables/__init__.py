"""Turns users' files and data frames into typed tables, and those into feature matrices."""

from kernelshift.tables.columns import Column, Kind, feature_columns
from kernelshift.tables.encoded import Encoded
from kernelshift.tables.encoder import Encoder
from kernelshift.tables.frames import as_table, is_frame
from kernelshift.tables.labels import Label, align_labels, merge_classes
from kernelshift.tables.options import LimitExceeded, Limits, ReadOptions
from kernelshift.tables.reading import read_blocks, read_table
from kernelshift.tables.table import Table, concat
from kernelshift.tables.writing import write_csv

__all__ = [
    "Column",
    "Encoded",
    "Encoder",
    "Kind",
    "Label",
    "LimitExceeded",
    "Limits",
    "ReadOptions",
    "Table",
    "align_labels",
    "as_table",
    "concat",
    "feature_columns",
    "is_frame",
    "merge_classes",
    "read_blocks",
    "read_table",
    "write_csv",
]
