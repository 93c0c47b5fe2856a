libfabric = dependency('libfabric', version: '>=1.9', required: get_option('libfabric'))
if libfabric.found()
  # These need no device, so the unit tests build them on their own.
  libfabric_logic_sources = files('../common/subnet.c', 'costs.c', 'provider.c')
  libfabric_include = include_directories('.')

  transport_modules += {
    'name': 'libfabric',
    'sources': libfabric_logic_sources + files(
      '../common/pinning.c',
      'connection.c',
      'device.c',
      'domains.c',
      'efa.c',
      'endpoint.c',
      'gpu_memory.c',
      'loader.c',
      'loopback.c',
      'memory.c',
      'ports.c',
      'sockets.c',
      'transfer.c',
    ),
    'dependencies': [
      # Headers only: loader.c opens the library, once for the life of the process.
      libfabric.partial_dependency(compile_args: true, includes: true),
      threads,
      libdl,
    ],
  }
endif
