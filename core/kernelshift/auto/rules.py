"""The main thresholds of `auto`. The benchmark varies them, leaving data families out."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    shift_z: float = 4.0
    """The classes have moved if the mixture's residual is this many times its noise."""
    max_overlap: float = 0.10
    """Classes overlap if more of the source rows than this lose a duel to another class."""
    risk: float = 0.02
    """With overlapping classes, the accuracy that adapting may cost if the source was right."""
    max_source_loss: float = 0.05
    """A candidate has no vote if its accuracy on the source is this far below the best one's."""
    min_agreement: float = 0.4
    """The least agreement among the candidates, where 0 is chance and 1 is unanimity."""
    max_distance: float = 0.5
    """Overlapping classes are out of reach if the residual is this share of the target's spread."""
    shares_explain: float = 0.5
    """If new class shares explain this much of the shift, per-domain statistics would mislead."""
    modest_votes: float = 2.0
    """The votes of a candidate that assumes nothing about the class shares. Others have one."""


DEFAULT_RULES = Rules()
