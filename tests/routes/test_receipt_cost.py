"""A receipt says what the ledger charged for its sandbox."""

import pytest


def test_receipts_sum_to_what_was_charged(server, make_tenant):
    team = make_tenant("paying")
    once, twice = team.sandbox()["sandboxID"], team.sandbox()["sandboxID"]

    def cost(sandbox):
        return team.do("GET", f"/areia/v1/sandboxes/{sandbox}/receipt")["cost"]

    assert cost(once) is None
    team.do("POST", f"/sandboxes/{twice}/pause")
    first_stretch = cost(twice)
    team.do("POST", f"/sandboxes/{twice}/resume", {"timeout": 900})
    for sandbox in once, twice:
        team.do("DELETE", f"/sandboxes/{sandbox}")

    assert 0 < first_stretch < cost(twice)
    spent = 100 - team.do("GET", "/areia/v1/credits")["balance"]
    assert cost(once) + cost(twice) == pytest.approx(spent, abs=1e-9)
    printed = server.cli("receipt", once, env={"E2B_API_KEY": team.key}).stdout
    assert f"Cost       {cost(once):.6f} credits\n" in printed
