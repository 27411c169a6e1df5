"""The stored form that every method ends in: an encoder, a scorer and a head, and its file."""

from kernelshift.model.file import load, save
from kernelshift.model.fitted import Answers, Model
from kernelshift.model.head import Prediction
from kernelshift.model.values import ValuePrediction

__all__ = ["Answers", "Model", "Prediction", "ValuePrediction", "load", "save"]
