"""Domain adaptation: MMD constraints, row weights and multi-source transfer."""
