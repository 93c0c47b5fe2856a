test(
  'containers',
  executable(
    'test-containers',
    'containers_test.c',
    dependencies: [internal_dep, criterion],
    link_args: '-Wl,--wrap=tsearch',
  ),
  protocol: 'tap',
  args: ['--tap'],
  suite: 'unit',
)

# Callgrind cannot run what a sanitizer has built.
if get_option('b_sanitize') != 'none' or get_option('shm').disabled()
  subdir_done()
endif

growth_programs = [
  executable('calls', 'calls.c', 'counting.c', dependencies: xylem_dep),
  executable('stopped_peer', 'stopped_peer.c', 'counting.c', dependencies: xylem_dep, export_dynamic: true),
  executable('tables', 'tables.c', 'counting.c', '../../lib/adapters/nccl/registration.c', dependencies: internal_dep),
  executable(
    'waits',
    'waits.c',
    'counting.c',
    dependencies: internal_dep,
    link_args: ['-Wl,--wrap=mesh_send', '-Wl,--wrap=mesh_unanswered_since', '-Wl,--wrap=clock_gettime'],
  ),
  executable('lanes', 'lanes.c', 'counting.c', dependencies: internal_dep),
]

test(
  'growth',
  launcher_python,
  args: ['-B', files('test_growth.py'), xylem_run, costless_module, meson.current_build_dir()],
  env: {'PYTHONPATH': meson.current_source_dir() / '../support'},
  depends: growth_programs,
  protocol: 'tap',
  suite: 'host',
  timeout: 600,
)
