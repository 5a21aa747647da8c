"""Areia's tasks, and the CodeInterpreter class of E2B's 2024 tutorials."""

from areia.interpreter import CodeInterpreter
from areia.models import Error, Execution, KernelException, Result
from areia.notebook import Notebook
from areia.tasks import Task, TaskError, Tasks

__all__ = [
    "CodeInterpreter",
    "Error",
    "Execution",
    "KernelException",
    "Notebook",
    "Result",
    "Task",
    "TaskError",
    "Tasks",
]
