torch_sources = files(
  'allocator.cpp',
  'backend.cpp',
  'communicator.cpp',
  'completer.cpp',
  'lazy_views.cpp',
  'module.cpp',
  'movements.cpp',
  'overlap.cpp',
  'reductions.cpp',
  'rendezvous.cpp',
  'staging.cpp',
  'work.cpp',
)
