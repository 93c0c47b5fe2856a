# A project of its own: it needs xylem's installed headers, and none of its symbols.
project('xylem-packet', 'c', default_options: ['warning_level=2'])

shared_module(
  'xylem-packet',
  'device.c',
  'endpoint.c',
  c_args: '-D_GNU_SOURCE',
  dependencies: [dependency('xylem').partial_dependency(compile_args: true, includes: true), dependency('threads')],
  gnu_symbol_visibility: 'hidden',
)
