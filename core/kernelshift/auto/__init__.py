"""Adaptation that is chosen without target labels, and declined when the evidence is weak."""
