agreement_tests = executable(
  'test-agreement',
  files('agreement_test.c', 'simulator.c'),
  dependencies: [internal_dep, criterion],
)
test('agreement', agreement_tests, protocol: 'tap', args: ['--tap'], suite: 'unit', timeout: 120)
test(
  'agreement-model',
  find_program('check-model'),
  args: files('agreement.pml'),
  protocol: 'tap',
  suite: 'unit',
  timeout: 240,
)
