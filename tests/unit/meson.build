# A program for each test_*.c, linked with the other C files here. scripts/test builds them with
# AddressSanitizer and UBSan, and the suite "threads" with ThreadSanitizer too.
fs = import('fs')
test_dependencies = [host_dependencies, dependency('cmocka'), dependency('fuse3')]

programs = []
support = []
foreach source : run_command(sources, '.', check: true).stdout().split()
  if fs.name(source).startswith('test_')
    programs += source
  else
    support += source
  endif
endforeach

foreach source : programs
  text = fs.read(source)
  test(
    fs.stem(source),
    executable(
      fs.stem(source), source, support,
      include_directories: includes, link_with: [host, guest_link, guest_daemon, guest_share, foundation],
      dependencies: test_dependencies,
      c_args: '-Werror=unused-function', # a test that main() does not list
    ),
    suite: text.contains('pthread') or text.contains('base/thread.h') ? 'threads' : 'plain',
    workdir: meson.project_source_root(), timeout: 180,
  )
endforeach

# A libFuzzer target for each tests/fuzz/fuzz_*.c, in a build that is instrumented for them.
if get_option('c_args').contains('-fsanitize=fuzzer-no-link')
  foreach source : run_command(sources, '../fuzz', check: true).stdout().split()
    executable(
      fs.stem(source), source,
      include_directories: includes, link_with: [host, guest_link, guest_daemon, guest_share, foundation],
      dependencies: host_dependencies, link_args: '-fsanitize=fuzzer', build_by_default: false,
    )
  endforeach
endif
