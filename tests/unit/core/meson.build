core_tests = executable(
  'test-core',
  files(
    'layout_test.c', 'memory_test.c', 'parse_test.c', 'settings_test.c', 'sharing_test.c', 'stager_test.c', 'views_test.c',
  ),
  dependencies: [internal_dep, criterion],
)
test('core', core_tests, protocol: 'tap', args: ['--tap'], suite: 'unit')

# A busy process on the same core would hide the waiter.
test(
  'patience',
  executable('test-patience', 'patience_test.c', dependencies: [internal_dep, criterion]),
  protocol: 'tap',
  args: ['--tap'],
  suite: 'unit',
  is_parallel: false,
  priority: late,
  timeout: 180,
)

test(
  'rails',
  executable(
    'test-rails',
    'rails_test.c',
    c_args: '-DHOSTILE_MODULE="@0@"'.format(hostile_module.full_path()),
    dependencies: [thread_job_dep, libdl],
  ),
  depends: hostile_module,
  protocol: 'tap',
  args: ['--tap'],
  suite: 'threads',
  timeout: 180,
)

test(
  'racks',
  executable(
    'test-racks',
    files('racks_test.c', '../../support/lock_limit.c', '../../support/thread_job.c'),
    c_args: '-DHOSTILE_MODULE="@0@"'.format(hostile_module.full_path()),
    include_directories: include_directories('../../support'),
    dependencies: [internal_dep, criterion],
  ),
  depends: hostile_module,
  protocol: 'tap',
  args: ['--tap', '--jobs=1'],
  suite: 'threads',
  timeout: 180,
)

foreach name : get_option('shm').disabled() ? [] : ['unexpected', 'laps', 'suspects']
  test(
    name,
    executable(
      'test-' + name,
      files(name + '_test.c', '../../support/thread_job.c'),
      c_args: '-DHOSTILE_MODULE="@0@"'.format(hostile_module.full_path()),
      include_directories: include_directories('../../support'),
      dependencies: [internal_dep, criterion],
    ),
    depends: hostile_module,
    protocol: 'tap',
    args: ['--tap', '--jobs=1'],
    suite: 'threads',
    timeout: 180,
  )
endforeach

if 'libfabric' in modules
  test(
    'finds-slow-links',
    find_program('finds-slow-links'),
    args: [
      files('../../../tools/bench/cluster'),
      xylem_perf,
      executable('delay-line', '../../../tools/bench/delay_line.c', dependencies: cc.find_library('m')),
    ],
    depends: modules['libfabric'],
    protocol: 'tap',
    suite: 'host',
    is_parallel: false,
    priority: late,
    timeout: 180,
  )
endif

if not get_option('shm').disabled()
  test(
    'ranks-as-threads',
    executable('test-threads', 'threads_test.c', dependencies: thread_job_dep),
    protocol: 'tap',
    args: ['--tap', '--jobs=1'],
    suite: 'threads',
    timeout: 180,
  )
  test(
    'store',
    executable('test-store', 'store_test.c', dependencies: [internal_dep, criterion]),
    protocol: 'tap',
    args: ['--tap'],
    suite: 'threads',
    timeout: 120,
  )
endif
