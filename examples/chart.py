"""Turns a CSV file into a chart in a fresh sandbox. Usage: chart.py [OUTPUT.png]

This is an ordinary E2B program. `eval "$(sudo areia env)"` points it at Areia.
"""

import base64
import sys
import time
from pathlib import Path

from e2b_code_interpreter import Sandbox

CODE = """
import matplotlib.pyplot as plt
import pandas as pd

sales = pd.read_csv("vendas.csv", parse_dates=["data"])
daily = sales.groupby("data")["valor"].sum()
print(f"{len(sales)} sales, R$ {daily.sum():.2f} in all")

plt.figure(figsize=(10, 4))
plt.plot(daily.index, daily.values)
plt.title("Sales per day")
plt.ylabel("Value (R$)")
plt.show()
"""

output = Path(sys.argv[1] if len(sys.argv) > 1 else "chart.png")
started = time.perf_counter()

with Sandbox.create() as sandbox:
    sandbox.files.write("vendas.csv", Path(__file__).with_name("vendas.csv").read_bytes())
    execution = sandbox.run_code(CODE)
    elapsed = time.perf_counter() - started

if execution.error:
    sys.exit(execution.error.traceback)
print(*execution.logs.stdout, sep="", end="")
output.write_bytes(base64.b64decode(next(r.png for r in execution.results if r.png)))
print(f"Saved {output}, {elapsed * 1000:.0f} ms after asking for a sandbox")
