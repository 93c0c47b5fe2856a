hostile_module = shared_module(
  'xylem-hostile',
  'device.c',
  'endpoint.c',
  'traffic.c',
  include_directories: public_include,
  dependencies: threads,
  gnu_symbol_visibility: 'hidden',
)
