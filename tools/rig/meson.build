# A zip application is one file, so it runs from wherever it is copied or installed.
xylem_rig = custom_target(
  'xylem-rig',
  output: 'xylem-rig',
  command: [
    find_program('python3'), '-m', 'zipapp', meson.current_source_dir() / 'src',
    '--python', '/usr/bin/env python3', '--output', '@OUTPUT@',
  ],
  depend_files: files(
    'src/__main__.py',
    'src/agent.sh',
    'src/guest.py',
    'src/init.sh',
    'src/initramfs.py',
    'src/job.py',
    'src/kernel.py',
    'src/options.py',
    'src/output.py',
    'src/system.py',
  ),
  build_by_default: true,
  install: true,
  install_dir: get_option('bindir'),
  install_mode: 'rwxr-xr-x',
)
