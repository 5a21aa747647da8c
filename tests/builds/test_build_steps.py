"""What each kind of step does, and when it is taken from the cache."""

import os

import pytest
from e2b import BuildException, Template


def on_base(context=None):
    return Template(file_context_path=context).from_base_image()


def test_users_folders_and_variables(build, name, make_sandbox):
    template = (
        on_base()
        .run_cmd("echo $(id -un) $PWD > ~/first")
        .set_envs({"A": "one", "PATH": "/opt/bin:$PATH", "RAW": "$(id) `id` \\$A ${NO:-two}"})
        .set_user("worker")
        .set_workdir("/srv/$A")
        .set_workdir("deep/../app")
        .run_cmd('echo "$(id -un) $PWD ${PATH%%:*} $RAW" > second')
        .run_cmd("rm /usr/bin/jq && mv /usr/share/perl5 /usr/share/moved", user="root")
    )
    build(template, name)

    run = make_sandbox(name).commands.run
    assert run("cat /home/user/first").stdout == "user /home/user\n"
    assert run("cat second").stdout == "worker /srv/one/app /opt/bin $(id) `id` $A two\n"
    assert run('echo $(id -un) "[$A]"').stdout == "worker []\n"
    assert run("! ls /usr/bin/jq && ! ls /usr/share/perl5 && ls /usr/share/moved").stdout


def test_copy(build, name, make_sandbox, tmp_path):
    for path in "one.txt", "two words.txt", "app/.hidden", "app/sub/é.py", "root/bin/tool", "[x]":
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(path)
    os.symlink("sub/é.py", tmp_path / "app/link")
    template = (
        on_base(tmp_path)
        .copy("one.txt", "renamed")
        .copy("./one.txt", "/tmp", gzip=False)
        .copy("*.txt", "/data/texts/", user="root", mode=0o600)
        .copy("app/", "/data/app", user="1234:50")
        .copy("root", "/", user="root")
    )
    build(template, name)

    def listing(*paths):
        found = run(f"find {' '.join(paths)} -printf '%p %y %U:%G %m\\n'", user="root")
        return sorted(found.stdout.splitlines())

    run = make_sandbox(name).commands.run
    assert run("cat renamed /tmp/one.txt /usr/bin/tool").stdout == "one.txtone.txtroot/bin/tool"
    assert listing("/data", "/home/user/renamed") == [
        "/data d 0:0 755",
        "/data/app d 1234:50 755",
        "/data/app/.hidden f 1234:50 644",
        "/data/app/link l 1234:50 777",
        "/data/app/sub d 1234:50 755",
        "/data/app/sub/é.py f 1234:50 644",
        "/data/texts d 0:0 755",
        "/data/texts/one.txt f 0:0 600",
        "/data/texts/two words.txt f 0:0 600",
        "/home/user/renamed f 1000:1000 644",
    ]
    assert run("stat -c %a /tmp; readlink /bin; ls -A / | grep areia").stdout.split() == [
        "1777",
        "usr/bin",
        ".areia",
    ]


def test_a_rebuild_redoes_only_what_changed(build, name, make_sandbox, tmp_path, unique):
    def stamps(text, **options):
        (tmp_path / "input").write_text(text)
        template = (
            on_base(tmp_path)
            .run_cmd(f"{unique}; date +%N > early")
            .copy("input", "input")
            .run_cmd("date +%N > late")
        )
        build(template, name, **options)
        return make_sandbox(name).commands.run("cat early late input").stdout.split()

    first = stamps("a")
    assert stamps("a") == first
    assert build.log.count("CACHED") == 3
    assert "Skipping upload of 'input', already cached" in build.log

    changed = stamps("b")
    assert (changed[0], changed[2]) == (first[0], "b")
    assert changed[1] != first[1]

    forced = stamps("b", skip_cache=True)
    assert forced[0] != first[0]
    assert stamps("b") == forced


def test_a_variable_is_part_of_the_cache_key(build, name, make_sandbox):
    for value in "first", "second":
        build(on_base().set_envs({"V": value}).run_cmd("echo -n $V > v"), name)
        assert make_sandbox(name).files.read("v") == value
        assert not any(value in line for line in build.log)


def test_a_failure_names_its_step_and_keeps_the_last_build(build, name, make_sandbox, unique):
    good = on_base().run_cmd(f"{unique}; echo -n good > state")
    first = build(good, name)

    with pytest.raises(BuildException, match=r"step 2 \(RUN echo.*\) failed: exit status 3: why"):
        build(good.run_cmd("echo -n bad > state; echo why >&2; exit 3"), name)

    assert make_sandbox(name).files.read("state") == "good"
    info = Template.get_info(name)
    assert (info.build_status, info.default_build.build_id) == ("error", first.build_id)


def test_any_output_becomes_lines_of_text(build, name):
    noise = (
        r"printf 'a\0b\377\r\n'; head -c 10000 /dev/zero | tr '\0' x; echo; seq 1500; printf end"
    )
    build(on_base().run_cmd(noise), name, skip_cache=True)

    assert "ab\ufffd" in build.log
    assert "".join(line for line in build.log if set(line) == {"x"}) == "x" * 10000
    assert [line for line in build.log if line.isdigit()] == [str(n) for n in range(1, 1501)]
    assert "end" in build.log


def test_a_process_left_behind_does_not_hold_up_the_build(build, name, make_sandbox):
    build(on_base().run_cmd("(sleep 999; :) & sudo sleep 999 & echo -n ok > done"), name)
    assert make_sandbox(name).files.read("done") == "ok"


def test_a_dockerfile(build, name, make_sandbox, tmp_path):
    (tmp_path / "hello.txt").write_text("hello")
    dockerfile = """
        FROM e2bdev/base:latest
        ARG PLACE=/opt/site
        WORKDIR $PLACE
        COPY --chown=user hello.txt .
        RUN echo $(id -un) $PLACE > made
        CMD ["sh", "-c", "cp hello.txt /tmp/started"]
    """
    build(Template(file_context_path=tmp_path).from_dockerfile(dockerfile), name)

    run = make_sandbox(name).commands.run
    assert run("cat made /tmp/started; id -un").stdout == "root /opt/site\nhellouser\n"


def test_building_on_a_template_that_is_then_deleted(build, name, make_sandbox):
    build(on_base().set_workdir("/work").set_envs({"V": "v"}).run_cmd("echo parent > a"), "parent")
    build(Template().from_template("parent").run_cmd("echo child $V >> a"), name)
    assert Template.delete("parent")

    assert make_sandbox(name).files.read("/work/a") == "parent\nchild v\n"
    with pytest.raises(BuildException, match=r"step base \(FROM parent\) failed: .* not found"):
        build(Template().from_template("parent"), name)
