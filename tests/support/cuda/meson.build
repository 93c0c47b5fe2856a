# It has the real driver's name, so LD_LIBRARY_PATH chooses between the two.
cuda_stand_in = shared_library(
  'cuda',
  files('context.c', 'memory.c', 'streams.c'),
  soversion: '1',
  dependencies: [cuda_dep, threads],
)
cuda_stand_in_path = {'LD_LIBRARY_PATH': meson.current_build_dir()}
