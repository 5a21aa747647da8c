guest_dependencies = [threads]
foreach name : ['jansson', 'libsodium', 'zlib']
  guest_dependencies += dependency(name, static: true)
endforeach

guest_daemon = static_library(
  'guest', run_command(sources, 'daemon', check: true).stdout().split(),
  include_directories: includes, dependencies: guest_dependencies,
)

# Static, so that it runs in any image. The sanitizers cannot be linked that way.
guest_programs = [
  executable(
    'areia-guest', 'daemon/main.c',
    include_directories: includes, link_with: [guest_daemon, foundation],
    dependencies: guest_dependencies,
    link_args: get_option('b_sanitize') == 'none' ? ['-static-pie'] : [],
  ),
]

guest_programs += shared_module(
  'areia-warmfork', 'zygote/warmfork.c', '../src/supervisor/namespace/confine.c',
  include_directories: includes, link_with: foundation,
  gnu_symbol_visibility: 'hidden', link_args: ['-Wl,--exclude-libs,ALL'],
)
