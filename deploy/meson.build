# What is installed beside the program.
paths = {'bindir': get_option('prefix') / get_option('bindir')}
shared = get_option('datadir')

configure_file(
  input: 'areia.service.in', output: 'areia.service', configuration: paths,
  install_dir: 'lib/systemd/system',
)
configure_file(
  input: 'apparmor.in', output: 'apparmor', configuration: paths, install_dir: shared / 'areia',
)
install_data('areia.conf', install_dir: shared / 'areia')
install_subdir('nomad', install_dir: shared / 'areia')

foreach generated : [
  ['areia.1', get_option('mandir') / 'man1', ['manual-page']],
  ['areia', shared / 'bash-completion/completions', ['completions', 'bash']],
  ['_areia', shared / 'zsh/vendor-completions', ['completions', 'zsh']],
  ['areia.fish', shared / 'fish/vendor_completions.d', ['completions', 'fish']],
]
  custom_target(
    output: generated[0], command: [areia, generated[2]], capture: true,
    install: true, install_dir: generated[1],
  )
endforeach

install_data('../README.md', install_dir: shared / 'doc/areia')
install_subdir('../docs', install_dir: shared / 'doc/areia')
install_subdir('../examples', install_dir: shared / 'doc/areia')
