"""The calls of the SDK's Template."""

import secrets

import e2b
import pytest

from harness.flavours import FLAVOURS, Awaited, eventually


@pytest.fixture(params=FLAVOURS)
def templates(server, request):
    return e2b.AsyncTemplate if request.param == "async" else Awaited(e2b.Template)


async def test_build_and_tag(templates, tmp_path):
    name, lines = f"t-{secrets.token_hex(4)}", []
    (tmp_path / "input").write_text(name)
    recipe = e2b.Template(file_context_path=tmp_path).from_base_image().copy("input", "/tmp/")
    recipe = recipe.run_cmd("cat /tmp/input").set_start_cmd("touch up", e2b.wait_for_file("up"))
    assert not await templates.exists(name)

    built = await templates.build(recipe, name, on_build_logs=lines.append)

    assert name in [line.message for line in lines]
    assert await templates.alias_exists(name)
    tagged = await templates.assign_tags(name, ["a", "b"])
    assert (tagged.build_id, tagged.tags) == (built.build_id, ["a", "b"])
    await templates.remove_tags(name, "a")
    assert [tag.tag for tag in await templates.get_tags(built.template_id)] == ["b", "default"]
    with e2b.Sandbox.create(f"{name}:b") as sandbox:
        assert sandbox.commands.run("cat up /tmp/input").stdout == name


async def test_build_in_background(templates):
    recipe = e2b.Template().from_template("base").run_cmd("exit 9")
    built = await templates.build_in_background(recipe, f"t-{secrets.token_hex(4)}")

    async def reason():
        return (await templates.get_build_status(built)).reason

    assert (await eventually(reason)).step == "1"


@pytest.mark.skipif(not hasattr(e2b.Template, "list"), reason="the older SDK cannot list templates")
def test_list_and_delete(server):
    names = [f"t-{secrets.token_hex(4)}" for _ in range(2)]
    for name in names:
        e2b.Template.build(e2b.Template().from_base_image(), name)
    e2b.Sandbox.create(names[0]).kill()

    pages, listed = e2b.Template.list(limit=1), []
    while pages.has_next:
        listed += [name for template in pages.next_items() for name in template.names]
    assert {f"default/{name}" for name in names} <= set(listed)
    info = e2b.Template.get_info(names[0])
    assert (info.build_count, info.spawn_count, info.public) == (1, 1, False)
    assert e2b.Template.get_info("base").is_default
    assert e2b.Template.exists("base")
    assert e2b.Template.delete(names[1])
    assert not e2b.Template.exists(names[1])
