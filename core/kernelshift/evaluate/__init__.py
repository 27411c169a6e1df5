"""How good answers are, given the truth or without it."""
