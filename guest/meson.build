guest_dependencies = [threads]
foreach name : ['jansson', 'libsodium', 'zlib']
  guest_dependencies += dependency(name, static: true)
endforeach

guest_daemon = static_library(
  'guest', run_command(sources, 'daemon', check: true).stdout().split(),
  include_directories: includes, dependencies: guest_dependencies,
)

# libfuse loads modules only if an option names one, so its dlopen() is left out of static programs.
fuse = declare_dependency(
  dependencies: dependency('fuse3', static: true),
  link_args: '-Wl,--wrap=dlopen,--defsym=__wrap_dlopen=abort',
)
guest_share = static_library(
  'share', run_command(sources, 'vm/share', check: true).stdout().split(),
  include_directories: includes, dependencies: fuse,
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

guest_programs += executable(
  'mcp-gateway', 'mcp/main.c', run_command(sources, 'mcp', check: true).stdout().split(),
  include_directories: includes, link_with: [guest_daemon, foundation],
  dependencies: guest_dependencies,
  link_args: get_option('b_sanitize') == 'none' ? ['-static-pie'] : [],
)

guest_link = static_library(
  'link', 'vm/link.c', 'vm/mux.c', 'vm/mux_stream.c', include_directories: includes,
)

# A VM's init builds its sandbox with the supervisor's own code.
borrowed = ['../src/confine/confine.c', '../src/contract/unpacker.c']
foreach name : ['cgroup/backend', 'cgroup/v1', 'cgroup/v2', 'layers/export', 'layers/stack',
                'layers/store', 'namespace/changes', 'namespace/graft', 'namespace/network',
                'namespace/redirect', 'namespace/rootfs', 'saved/parking', 'storage/image']
  borrowed += '../src/supervisor' / name + '.c'
endforeach
guest_borrowed = static_library('borrowed', borrowed, include_directories: includes)

foreach folder, name : {'vm/monitor': 'areia-monitor', 'vm/init': 'areia-vm-init'}
  guest_programs += executable(
    name, folder / 'main.c', run_command(sources, folder, check: true).stdout().split(),
    include_directories: includes,
    link_with: [guest_link, guest_share, guest_borrowed, guest_daemon, foundation],
    dependencies: [guest_dependencies, fuse, cc.find_library('archive', static: true)],
    link_args: get_option('b_sanitize') == 'none' ? ['-static-pie'] : [],
  )
endforeach

guest_programs += shared_module(
  'areia-warmfork', 'zygote/warmfork.c', 'zygote/arenas.c', '../src/confine/confine.c',
  include_directories: includes, link_with: foundation,
  gnu_symbol_visibility: 'hidden', link_args: ['-Wl,--exclude-libs,ALL'],
)

# Loaded by the tools tree's CRIU, where no sanitizer's runtime is.
guest_programs += shared_module(
  'areia-shim', 'checkpoint/shim.c', 'checkpoint/pages.c', gnu_symbol_visibility: 'hidden',
  override_options: ['b_sanitize=none'],
)
