nccl_sources = files(
  'caretaker.c',
  'connection.c',
  'host.c',
  'line.c',
  'meeting.c',
  'plugin.c',
  'registration.c',
  'requests.c',
)
nccl_symbols = meson.current_source_dir() / 'plugin.map'
