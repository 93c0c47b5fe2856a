if 'libfabric' in modules
  test(
    'refusals-libfabric',
    executable(
      'test-refusals-libfabric',
      'libfabric.c',
      include_directories: libfabric_include,
      dependencies: [transport_pair, libfabric.partial_dependency(compile_args: true, includes: true)],
    ),
    args: ['--tap', '--jobs=4'],
    env: {'TRANSPORT_MODULE': modules['libfabric'].full_path(), 'TRANSPORT_PROVIDER': 'tcp'}
    + {'TRANSPORT_ROUTE': '127.0.0.1'} + libfabric_leaks,
    depends: modules['libfabric'],
    protocol: 'tap',
    suite: 'unit',
    timeout: 120,
  )
endif
