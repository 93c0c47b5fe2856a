if 'verbs' not in modules
  subdir_done()
endif

mock_sources = files('host.c', 'ibverbs.c', 'queues.c', 'rdmacm.c')

# The mock's definitions come before those of the real libraries, which are left to give names and texts.
mock_wraps = []
foreach name : ['clock_gettime', 'timerfd_create', 'timerfd_settime', 'opendir', 'access', 'getifaddrs', 'freeifaddrs']
  mock_wraps += '-Wl,--wrap=' + name
endforeach

test(
  'mock-adapter',
  executable(
    'test-mock-adapter',
    mock_sources,
    files('scripted.c', 'subject.c'),
    files('breaking_test.c', 'connecting_test.c', 'gpu_test.c', 'opening_test.c'),
    objects: modules['verbs'].extract_all_objects(recursive: false),
    include_directories: [public_include, verbs_include],
    dependencies: [criterion, ibverbs, rdmacm, threads],
    link_args: mock_wraps,
  ),
  protocol: 'tap',
  args: ['--tap'],
  suite: 'unit',
)

# A sanitizer's runtime must be the first library that is loaded, so nothing can be preloaded before it.
if 'libfabric' not in modules or get_option('shm').disabled() or sanitized
  subdir_done()
endif

mock_host = shared_library(
  'mock-host',
  mock_sources,
  files('profiles.c', 'wire.c'),
  dependencies: [ibverbs, rdmacm, threads],
  gnu_symbol_visibility: 'default',
)
mock_libfabric = shared_library(
  'fabric',
  files('efa_endpoint.c', 'efa_memory.c', 'libfabric.c'),
  soversion: '1',
  c_args: '-DREAL_LIBFABRIC="@0@/libfabric.so.1"'.format(libfabric.get_variable('libdir')),
  dependencies: [libfabric.partial_dependency(compile_args: true, includes: true), libdl],
  gnu_symbol_visibility: 'default',
)
test(
  'mock-efa-gpu',
  executable(
    'test-mock-efa-gpu',
    'efa_gpu_test.c',
    objects: modules['libfabric'].extract_all_objects(recursive: false),
    include_directories: public_include,
    dependencies: [criterion, threads, libdl],
  ),
  env: {
    'LD_LIBRARY_PATH': meson.current_build_dir(),
    'FI_OFI_RXM_MSG_RX_SIZE': '16',
    'FI_OFI_RXM_BUFFER_SIZE': '256',
  },
  depends: mock_libfabric,
  protocol: 'tap',
  args: ['--tap'],
  suite: 'unit',
  timeout: 120,
)
test(
  'mock-profiles',
  find_program('python3'),
  args: ['-B', files('test_profiles.py'), scripted_rank],
  env: {
    'INFO': xylem_info.full_path(),
    'MOCK_HOST_LIBRARY': mock_host.full_path(),
    'PYTHONPATH': meson.project_source_root() / 'tests/faults/setup',
  },
  depends: [all_modules, mock_host, mock_libfabric, xylem_info],
  protocol: 'tap',
  suite: 'host',
  priority: early,
  timeout: 300,
)
