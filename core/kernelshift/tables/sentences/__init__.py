"""Pretrained sentence models: their weights, where those come from, and how they are run.

The libraries of the extra `text` are imported only when a model is fetched or run.
"""
