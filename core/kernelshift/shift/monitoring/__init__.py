"""The sequential monitor: a sliding window of a stream against a fixed reference."""
