"""Shift tests and evaluations of stored datasets and models."""
