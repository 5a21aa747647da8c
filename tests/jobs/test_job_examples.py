"""The jobs in examples/, run as docs/jobs.md shows them."""

import json
import zipfile
from pathlib import Path

from harness import SAMPLES


def test_clean_a_csv_then_report_on_it(run):
    run(SAMPLES / "clean_csv.py", "--in", SAMPLES / "vendas-excel.csv", "--out", "results/")
    assert Path("results/vendas.csv").read_text() == (SAMPLES / "vendas.csv").read_text()

    assert "R$ 556405.25" in run(SAMPLES / "report.py", "--out", "results/").stdout
    assert Path("results/report.pdf").read_bytes().startswith(b"%PDF")
    with zipfile.ZipFile("results/report.xlsx") as book:
        assert book.read("xl/worksheets/sheet2.xml").count(b"<row ") == 73


def test_a_repositorys_test_suite(run, write):
    tests = "from add import add\ndef test_a(): assert add(1, 1)\ndef test_b(): assert add(0, 0)"
    write({"repo/add.py": "def add(a, b): return a + b", "repo/test_add.py": tests})
    flags = ["--in", "repo/", "--writable", "--out", "results/", "--", "repo"]
    assert "1 failed, 1 passed" in run(SAMPLES / "test_suite.sh", *flags, status=1).stdout
    assert 'failures="1"' in Path("results/junit.xml").read_text()


def test_audit_of_dependencies(run, write):
    wheel = "my_lib-1.5-py3-none-any.whl"
    versions = {"old": "1.9.0", "new": "1.10.0"}
    lock = {f"node_modules/{name}": {"version": version} for name, version in versions.items()}
    write(
        {
            "repo/requirements.txt": f"./{wheel}",
            "repo/package-lock.json": json.dumps({"packages": lock}),
        }
    )
    with zipfile.ZipFile(f"repo/{wheel}", "w") as archive:
        about = "Metadata-Version: 2.1\nName: My_Lib\nVersion: 1.5\nLicense: MIT"
        archive.writestr("my_lib-1.5.dist-info/METADATA", about)
        archive.writestr("my_lib-1.5.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")

    ranges = [{"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": "1.10.0"}]}]
    Path("osv").mkdir()
    with zipfile.ZipFile("osv/all.zip", "w") as archive:
        for ecosystem, name in ("PyPI", "my-lib"), ("npm", "old"), ("npm", "new"):
            affected = {"package": {"ecosystem": ecosystem, "name": name}, "ranges": ranges}
            archive.writestr(
                f"{name}.json", json.dumps({"id": f"X-{name}", "affected": [affected]})
            )

    flags = ["--in", "repo/", "--in", "osv/", "--out", "results/", "--network", "none"]
    done = run(SAMPLES / "audit_dependencies.py", *flags, "--", "repo", "osv", status=1)
    assert "2 of 3 dependencies are affected" in done.stdout, done.stderr
    report = json.loads(Path("results/audit.json").read_text())
    assert [package["advisories"] for package in report] == [["X-my-lib"], ["X-old"], []]
    assert report[0]["licence"] == "MIT"
