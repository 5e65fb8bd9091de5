"""Sphinx's settings: sphinx-build -W docs build/site."""

project = "compreg"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "literal"
napoleon_use_ivar = True
autodoc_typehints = "none"
autodoc_default_options = {"members": True}
html_theme_options = {"page_width": "1200px"}
