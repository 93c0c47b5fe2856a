reduce_tests = executable(
  'test-reduce',
  files('arithmetic.c', 'comparison.c', 'conversions.c', 'float_modes.c', 'vector_kernels.c'),
  dependencies: [internal_dep, criterion],
)
test('reduce', reduce_tests, protocol: 'tap', args: ['--tap'], suite: 'unit', timeout: 180)

# The cross compiler ignores this build's options, so a sanitized build would only repeat the test.
if get_option('b_sanitize') == 'none' and host_machine.cpu_family() != 'aarch64'
  source_root = meson.project_source_root()
  test(
    'reduce-aarch64',
    find_program('on-aarch64'),
    args: [
      meson.current_build_dir() / 'test-reduce-aarch64',
      ['-std=c11', '-D_GNU_SOURCE', '-O2', '-Wall', '-Wextra', '-Wshadow', '-Wmissing-prototypes', '-Werror'],
      ['-I' + source_root / 'include', '-I' + source_root / 'lib'],
      files('aarch64.c', 'comparison.c'),
      files('../../../lib/reduce/neon.c', '../../../lib/reduce/reduce.c', '../../../lib/reduce/scalar.c'),
      '-lm',
    ],
    protocol: 'tap',
    suite: 'cross',
    timeout: 300,
  )
endif
