nccl_sources = files(
  'caretaker.c',
  'connection.c',
  'failover.c',
  'host.c',
  'line.c',
  'meeting.c',
  'plugin.c',
  'protocols.c',
  'registration.c',
  'requests.c',
)
nccl_symbols = meson.current_source_dir() / 'plugin.map'
