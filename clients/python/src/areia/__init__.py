"""The CodeInterpreter class of E2B's 2024 tutorials, on top of today's official SDK."""

from areia.interpreter import CodeInterpreter
from areia.models import Error, Execution, KernelException, Result
from areia.notebook import Notebook

__all__ = ["CodeInterpreter", "Error", "Execution", "KernelException", "Notebook", "Result"]
