test(
  'recovery',
  executable(
    'test-recovery',
    files('cables.c', 'cuts_test.c', 'ends.c', 'timing_test.c'),
    dependencies: [internal_dep, criterion],
  ),
  env: {'XYLEM_LOG': 'error'},
  protocol: 'tap',
  args: ['--tap'],
  suite: 'unit',
  timeout: 300,
)
