import e2b
import pytest

if not hasattr(e2b, "Secret"):
    pytest.skip("this release of the SDK has no secrets", allow_module_level=True)


def test_lifecycle(server):
    made = e2b.Secret.create("SDK-Key", "one", {"owner": "ana"})
    assert (made.name, made.version, made.metadata) == ("sdk-key", 1, {"owner": "ana"})
    assert e2b.Secret.fill(made) == "${e2b.secrets.sdk-key}"
    with pytest.raises(e2b.SecretException, match="already exists"):
        e2b.Secret.create("sdk-key", "again")

    assert e2b.Secret.update("SDK-KEY", "two").metadata == {"owner": "ana"}
    assert e2b.Secret.update(made.secret_id, "three", {}).metadata == {}
    assert e2b.Secret.get_info("sdk-key").version == 3
    assert e2b.Secret.get_info("sdk-key", include_placeholder=False).placeholder is None
    with e2b.Sandbox.create(metadata={"areia.secrets": "KEY=sdk-key"}) as sandbox:
        assert sandbox.commands.run("echo $KEY").stdout == "three\n"

    assert e2b.Secret.exists("sdk-key") and e2b.Secret.destroy(made.secret_id)
    assert not e2b.Secret.exists("sdk-key") and not e2b.Secret.destroy("sdk-key")
    with pytest.raises(e2b.SecretNotFoundException):
        e2b.Secret.update("sdk-key", "four")


def test_a_randomized_placeholder_is_the_only_way_in(server):
    made = e2b.Secret.create("sdk_random", "value", randomized_placeholder=True)
    assert made.randomized_placeholder and made.placeholder.startswith("${e2b.secrets.v2.")

    def create(header):
        rules = {"api.example.test": [{"transform": {"headers": {"X-Key": header}}}]}
        return e2b.Sandbox.create(network={"rules": rules})

    create(e2b.Secret.fill(made)).kill()
    with pytest.raises(e2b.SandboxException, match="not found"):
        create(e2b.Secret.fill("sdk_random"))


async def test_async_and_paging(server):
    names = [f"sdk_page_{n}" for n in range(5)]
    for name in names:
        await e2b.AsyncSecret.create(name, "value")
    assert (await e2b.AsyncSecret.update(names[0], "next")).version == 2

    pages, found = e2b.AsyncSecret.list(limit=2), []
    while pages.has_next:
        page = await pages.next_items()
        assert 0 < len(page) <= 2
        found += [secret.name for secret in page]
    assert [name for name in found if name in names] == names
    assert await e2b.AsyncSecret.destroy(names[0])
