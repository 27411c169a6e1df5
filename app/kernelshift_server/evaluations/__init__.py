"""How well versions, and users' own models, do on labelled datasets."""
