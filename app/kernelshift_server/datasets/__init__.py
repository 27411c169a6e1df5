"""Uploaded tables, stored as typed Parquet. They never change."""
