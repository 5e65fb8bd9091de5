"""Drawing, from plain arrays and labels. Loaded on first use, with matplotlib."""

try:
    import matplotlib  # noqa: F401
    import mpltern  # noqa: F401
except ImportError as error:
    raise ImportError(
        "Plots need matplotlib and mpltern. Install compreg's plot extra, or run: "
        "pip install matplotlib mpltern"
    ) from error
