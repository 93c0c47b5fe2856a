reduce_tests = executable(
  'test-reduce',
  files('arithmetic.c', 'conversions.c', 'float_modes.c', 'vector_kernels.c'),
  dependencies: [internal_dep, criterion],
)
test('reduce', reduce_tests, protocol: 'tap', args: ['--tap'], suite: 'unit', timeout: 180)
