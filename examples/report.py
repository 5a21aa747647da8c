"""Makes a PDF report and an xlsx from the file that clean_csv.py left in the workspace.

areia run examples/report.py --out results/
"""

import os
from pathlib import Path

import pandas as pd
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.platypus import Paragraph, SimpleDocTemplate, Table

OUT = Path(os.environ["AREIA_OUT"])

sales = pd.read_csv(Path(os.environ["AREIA_WORKSPACE"], "vendas.csv"), parse_dates=["data"])
totals = sales.groupby("regiao", as_index=False)["valor"].sum().round(2)

with pd.ExcelWriter(OUT / "report.xlsx") as book:
    totals.to_excel(book, sheet_name="By region", index=False)
    sales.to_excel(book, sheet_name="Sales", index=False)

title = Paragraph("Sales by region", getSampleStyleSheet()["Title"])
rows = [[region, f"{value:,.2f}"] for region, value in totals.to_numpy()]
table = Table([["Region", "R$"], *rows], style=[("ALIGN", (1, 0), (1, -1), "RIGHT")])
SimpleDocTemplate(str(OUT / "report.pdf")).build([title, table])
print(f"R$ {totals['valor'].sum():.2f} in {len(totals)} regions")
