info_test_environment = {'PYTHONPATH': meson.current_source_dir() / '../launchers'}

test(
  'xylem-info-on-mock-jobs',
  find_program('python3'),
  args: ['-B', files('test_mock_jobs.py'), xylem_info],
  env: info_test_environment,
  protocol: 'tap',
  suite: 'unit',
  timeout: 120,
)

if 'shm' in transport_names
  stuck = executable('stuck', 'stuck.c', dependencies: xylem_dep)
  test(
    'xylem-info-on-real-jobs',
    find_program('python3'),
    args: ['-B', files('test_real_jobs.py'), xylem_run],
    env: info_test_environment + {'INFO': xylem_info.full_path(), 'STUCK': stuck.full_path()},
    depends: [xylem_info, stuck],
    protocol: 'tap',
    suite: 'unit',
    timeout: 200,
  )
endif

if 'verbs' not in modules or 'libfabric' not in modules or 'shm' not in transport_names
  subdir_done()
endif

test(
  'xylem-info',
  find_program('python3'),
  args: ['-B', files('test_info.py'), xylem_info],
  env: info_test_environment + {'INSTALLED_LIBDIR': get_option('libdir')},
  depends: [libxylem, modules['verbs'], modules['libfabric'], xylem_plan],
  protocol: 'tap',
  suite: 'unit',
  timeout: 300,
)

test(
  'xylem-info-on-soft-roce',
  find_program('../../support/in-rig'),
  args: [xylem_rig, one_processor, quick_starts, '--links', '2', '--', files('on-soft-roce'), xylem_info, '--tap'],
  depends: [libxylem, modules['verbs']],
  protocol: 'tap',
  suite: 'rig',
  priority: early,
  timeout: 300,
)
