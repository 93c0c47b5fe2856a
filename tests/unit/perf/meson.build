perf_data_tests = executable(
  'test-perf-data',
  'data.c',
  'survey.c',
  'verdicts.c',
  perf_data_sources,
  perf_survey_sources,
  include_directories: perf_include,
  dependencies: [internal_dep, criterion],
)
test('perf-data', perf_data_tests, protocol: 'tap', args: ['--tap'], suite: 'unit', timeout: 120)

faulty_perf = executable(
  'xylem-perf-faulty',
  'faults.c',
  objects: xylem_perf.extract_all_objects(recursive: false),
  dependencies: [xylem_dep, libm, libdl, threads],
)
test(
  'perf-command',
  find_program('command.py'),
  args: [xylem_run, xylem_perf, faulty_perf],
  protocol: 'tap',
  suite: 'unit',
  timeout: 300,
)

test(
  'perf-as-nccl-tests',
  find_program('as_nccl_tests.py'),
  args: [xylem_run, xylem_perf, faulty_perf],
  protocol: 'tap',
  suite: 'unit',
  timeout: 300,
)

if cuda_dep.found() and 'shm' in transport_names
  test(
    'perf-on-gpu',
    find_program('on_gpu.py'),
    args: [xylem_run, xylem_perf, faulty_perf],
    env: cuda_stand_in_path + libfabric_leaks,
    depends: cuda_stand_in,
    protocol: 'tap',
    suite: 'unit',
    timeout: 300,
  )
endif

if 'libfabric' in modules and 'shm' in transport_names
  test(
    'perf-links',
    find_program('python3'),
    args: ['-B', files('test_links.py'), xylem_perf],
    env: libfabric_leaks + {'PYTHONPATH': meson.current_source_dir() / '../launchers'},
    depends: modules['libfabric'],
    protocol: 'tap',
    suite: 'unit',
    is_parallel: false,
    priority: late,
    timeout: 300,
  )
endif

# Each part needs one transport.
foreach part : [
  ['shm', 'shm', xylem_run, 'unit'],
  ['tcp', 'libfabric', xylem_run, 'unit'],
  ['rig', 'verbs', xylem_rig, 'rig'],
]
  if part[1] in transport_names
    test(
      'perf-check-' + part[0],
      find_program('check.py'),
      args: [part[2], xylem_perf, faulty_perf, 'test_' + part[0]],
      env: libfabric_leaks,
      depends: part[1] in modules ? modules[part[1]] : [],
      protocol: 'tap',
      suite: part[3],
      is_parallel: part[3] != 'rig',
      priority: part[3] == 'rig' ? late : 0,
      timeout: 300,
    )
  endif
endforeach
