"""The one fitted form that every method ends in, and its file."""

from kernelshift.model.file import load, save
from kernelshift.model.fitted import Model, Prediction

__all__ = ["Model", "Prediction", "load", "save"]
