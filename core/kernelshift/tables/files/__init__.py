"""A reader for each file format. Each yields raw cells; `schema` decides what they mean."""
