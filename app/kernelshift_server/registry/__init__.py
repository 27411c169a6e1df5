"""Models, their versions and the aliases that point at those."""
