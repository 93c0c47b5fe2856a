libfabric = dependency('libfabric', version: '>=1.9', required: get_option('libfabric'))
if libfabric.found()
  transport_modules += {
    'name': 'libfabric',
    'sources': files(
      '../common/subnet.c',
      'connection.c',
      'device.c',
      'domains.c',
      'endpoint.c',
      'loader.c',
      'ports.c',
      'provider.c',
      'transfer.c',
    ),
    'dependencies': [
      # Headers only: loader.c opens the library, once for the life of the process.
      libfabric.partial_dependency(compile_args: true, includes: true),
      declare_dependency(link_args: '-Wl,-z,nodelete'),
      threads,
      libdl,
    ],
  }
endif
