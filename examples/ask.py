"""Has a model chart a spreadsheet's export, and follows up. It needs a provider: docs/tasks.md."""

import sys
from pathlib import Path

from areia import Tasks

SALES = Path(__file__).with_name("vendas-excel.csv")

with Tasks() as tasks:
    task = None
    for prompt in "monthly sales by region, as a line chart", "put those figures in an xlsx":
        task = tasks.ask(prompt, SALES, after=task, budget=1)
        if task.status != "done":
            sys.exit(task.error)
        print(task.answer)
        print(*task.download("results"), f"({task.cost} credits)")
