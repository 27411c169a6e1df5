"""The stored form that every method ends in: an encoder, a scorer and a head, and its file."""

from kernelshift.model.file import load, save
from kernelshift.model.fitted import Model
from kernelshift.model.head import Prediction

__all__ = ["Model", "Prediction", "load", "save"]
