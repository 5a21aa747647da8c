"""Tables as people really save them: CSV in any dialect, JSON and Excel."""

from areia_kernel.tables.frame import read

__all__ = ["read"]
