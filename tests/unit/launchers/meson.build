test(
  'binding',
  executable(
    'test-binding',
    ['test_binding.c', run_binding_sources],
    include_directories: run_include,
    dependencies: criterion,
  ),
  protocol: 'tap',
  args: ['--tap'],
  suite: 'unit',
)

launcher_python = find_program('python3')

test(
  'xylem-run',
  launcher_python,
  protocol: 'tap',
  args: ['-B', files('test_run.py'), xylem_run],
  suite: 'unit',
  timeout: 120,
)

if not get_option('shm').disabled()
  traced = executable('traced', 'traced.c', dependencies: [xylem_dep, dependency('threads')])
  test(
    'trace',
    launcher_python,
    protocol: 'tap',
    args: ['-B', files('test_trace.py'), xylem_run],
    env: {'TRACED': traced.full_path()},
    depends: traced,
    suite: 'unit',
    timeout: 120,
  )
endif

test(
  'xylem-rig-without-guests',
  launcher_python,
  protocol: 'tap',
  args: ['-B', files('test_rig_without_guests.py'), xylem_rig],
  suite: 'unit',
  timeout: 120,
)

test(
  'xylem-rig',
  launcher_python,
  protocol: 'tap',
  args: ['-B', files('test_rig.py'), xylem_rig],
  suite: ['rig', 'rig-more'],
  priority: early + 1,
  timeout: 600,
)
