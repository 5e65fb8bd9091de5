"""The models: a shared base, and one thin file for each."""
