"""Turns a spreadsheet's export (Windows-1252, a title, Brazilian numbers) into a plain CSV file.

areia run examples/clean_csv.py --in examples/vendas-excel.csv --out results/
"""

import csv
import os
from datetime import datetime
from decimal import Decimal
from pathlib import Path

OUT = Path(os.environ["AREIA_OUT"])


def clean(row: list[str]) -> list[object]:
    day, region, product, quantity, value = (cell.strip() for cell in row)
    date = datetime.strptime(day, "%d/%m/%Y").date()
    return [date, region, product, int(quantity), Decimal(value.replace(".", "").replace(",", "."))]


with open("vendas-excel.csv", encoding="cp1252", newline="") as source:
    rows = [row for row in csv.reader(source, delimiter=";") if row and row[0][:1].isdigit()]

with open(OUT / "vendas.csv", "w", encoding="utf-8", newline="") as target:
    writer = csv.writer(target, lineterminator="\n")
    writer.writerow(["data", "regiao", "produto", "quantidade", "valor"])
    writer.writerows(map(clean, rows))
print(f"cleaned {len(rows)} rows")
