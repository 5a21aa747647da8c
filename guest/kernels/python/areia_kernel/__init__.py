"""Runs Python cells for the guest, in IPython's shell, with no Jupyter in between."""
