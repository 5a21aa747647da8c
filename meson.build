project(
  'areia', 'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 1.0',
  default_options: [
    'c_std=gnu17', 'buildtype=debugoptimized', 'warning_level=2', 'werror=true', 'b_pie=true',
  ],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DAREIA_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wformat=2', '-Wvla', '-Wmissing-prototypes', '-Wstrict-prototypes',
  '-Wno-missing-field-initializers',
  '-fstack-protector-strong', '-fstack-clash-protection', '-ffunction-sections', '-fdata-sections',
  cc.get_supported_arguments('-Wno-format-truncation', '-fcf-protection', '-mbranch-protection=standard'),
  language: 'c',
)
if get_option('b_sanitize') == 'none'
  # The last three keep the optimiser from removing a check, and would hide faults from UBSan.
  add_project_arguments(
    '-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3',
    '-fno-delete-null-pointer-checks', '-fno-strict-overflow', '-fno-strict-aliasing',
    language: 'c',
  )
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack,-z,separate-code,--gc-sections', language: 'c')

includes = include_directories('src', 'guest')
threads = dependency('threads')
jansson = dependency('jansson')
host_dependencies = [threads, jansson, cc.find_library('m')]
foreach name : ['sqlite3', 'libsodium', 'libseccomp', 'openssl', 'libcurl', 'libarchive', 'zlib',
                'libmnl', 'libnftnl', 'libpq']
  host_dependencies += dependency(name)
endforeach

sources = find_program('scripts/lib/sources')

# The guest links these as well, and takes from them only what it calls.
foundation_sources = run_command(
  sources, 'src/base', 'src/http', 'src/formats', check: true,
).stdout().split()
foundation = static_library(
  'foundation', foundation_sources,
  include_directories: includes, dependencies: jansson.partial_dependency(compile_args: true),
)

subdir('guest')

web = custom_target(
  'web', output: 'web.S', depfile: 'web.d',
  command: [find_program('scripts/lib/pack-web'), '@OUTPUT@', '@DEPFILE@', get_option('xterm')],
)

openapi = custom_target(
  'openapi', input: 'docs/openapi.yaml', output: 'openapi.S',
  command: [find_program('scripts/lib/pack-file'), '@OUTPUT@', 'areia_openapi', '@INPUT@'],
)

host_sources = []
foreach source : run_command(sources, 'src', check: true).stdout().split()
  if source not in foundation_sources
    host_sources += source
  endif
endforeach
host = static_library(
  'host', web, openapi, host_sources,
  include_directories: includes, dependencies: host_dependencies,
)

# Everything that runs inside a sandbox travels in the one binary.
payload = custom_target(
  'payload', output: 'payload.S', depfile: 'payload.d', input: guest_programs,
  command: [find_program('scripts/lib/pack-payload'), '@OUTPUT@', '@DEPFILE@', '@INPUT@'],
)

areia = executable(
  'areia', 'src/cli/main.c', payload,
  include_directories: includes, link_whole: host, link_with: foundation,
  dependencies: host_dependencies, install: true,
)

if get_option('unit_tests')
  subdir('tests/unit')
else
  subdir('deploy')
endif
