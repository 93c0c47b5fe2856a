blank_module = shared_module('blank', 'blank_module.c', include_directories: public_include)

test(
  'refusals',
  executable(
    'test-refusals',
    files('calls.c', 'meddling.c', 'pinning.c', '../../support/lock_limit.c', '../../support/thread_job.c'),
    get_option('shm').disabled() ? [] : files('shm.c'),
    c_args: [
      library_args,
      '-DBLANK_MODULE="@0@"'.format(blank_module.full_path()),
      '-DHOSTILE_MODULE="@0@"'.format(hostile_module.full_path()),
      '-DNO_MODULE="@0@"'.format(libxylem.full_path()),
    ],
    include_directories: include_directories('../../support'),
    dependencies: [internal_dep, criterion],
  ),
  depends: [blank_module, hostile_module, libxylem],
  protocol: 'tap',
  args: ['--tap', '--jobs=4'],
  suite: 'threads',
  timeout: 180,
)

if 'libfabric' in modules
  test(
    'refusals-libfabric',
    executable(
      'test-refusals-libfabric',
      'libfabric.c',
      include_directories: libfabric_include,
      dependencies: [transport_pair, libfabric.partial_dependency(compile_args: true, includes: true)],
    ),
    args: ['--tap', '--jobs=4'],
    env: {'TRANSPORT_MODULE': modules['libfabric'].full_path(), 'TRANSPORT_PROVIDER': 'tcp'}
    + {'TRANSPORT_ROUTE': '127.0.0.1'} + libfabric_leaks,
    depends: modules['libfabric'],
    protocol: 'tap',
    suite: 'unit',
    timeout: 120,
  )
endif
