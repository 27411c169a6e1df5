"""Predictions: the protocols, the loaded models, and the event for each scored block."""
