schedule_tests = executable(
  'test-schedules',
  files('checker.c', 'collectives.c', 'execute.c', 'inspect.c', 'memory.c', 'uneven.c'),
  files('algorithms_test.c', 'checker_test.c', 'plans_test.c', 'uneven_test.c'),
  dependencies: [internal_dep, criterion],
)
test('schedules', schedule_tests, protocol: 'tap', args: ['--tap'], suite: 'unit', timeout: 400)
