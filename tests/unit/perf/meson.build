perf_data_tests = executable(
  'test-perf-data',
  'data.c',
  perf_data_sources,
  include_directories: perf_include,
  dependencies: [internal_dep, criterion],
)
test('perf-data', perf_data_tests, protocol: 'tap', args: ['--tap'], suite: 'unit', timeout: 120)

faulty_perf = executable(
  'xylem-perf-faulty',
  'faults.c',
  objects: xylem_perf.extract_all_objects(recursive: false),
  dependencies: [xylem_dep, libm, libdl],
)
test(
  'perf-command',
  find_program('command.py'),
  args: [xylem_run, xylem_perf, faulty_perf],
  protocol: 'tap',
  suite: 'unit',
  timeout: 300,
)
