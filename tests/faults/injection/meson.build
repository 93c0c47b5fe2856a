# The library's and the modules' own objects are linked again, with their calls for resources wrapped.
system_wraps = []
foreach name : [
  'malloc', 'calloc', 'realloc', 'reallocarray', 'aligned_alloc', 'free', 'mmap64', 'munmap',
  'memfd_create', 'eventfd', 'socket', 'epoll_create1', 'pthread_create',
]
  system_wraps += '-Wl,--wrap=' + name
endforeach
verbs_wraps = []
foreach name : ['reg_mr_iova2', 'dereg_mr', 'create_qp', 'destroy_qp', 'create_cq', 'destroy_cq']
  verbs_wraps += '-Wl,--wrap=ibv_' + name
endforeach

injection_sweep = executable(
  'sweep',
  files('job.c', 'sweep.c', 'system_calls.c'),
  dependencies: internal_dep,
  link_args: system_wraps,
  export_dynamic: true,
)

wrapped_modules = {}
foreach transport : transport_modules
  is_verbs = transport['name'] == 'verbs'
  wrapped_modules += {
    transport['name']: shared_module(
      'wrapped-' + transport['name'],
      files(transport['name'] + '_calls.c'),
      objects: modules[transport['name']].extract_all_objects(recursive: false),
      dependencies: transport['dependencies'],
      link_args: system_wraps + (is_verbs ? verbs_wraps : []),
    ),
  }
endforeach

if not get_option('shm').disabled()
  test(
    'injection-shm',
    injection_sweep,
    args: ['shm', '3', '16'],
    protocol: 'tap',
    suite: 'host',
    is_parallel: false,
    priority: late,
    timeout: 300,
  )
endif
if 'libfabric' in wrapped_modules
  test(
    'injection-libfabric',
    injection_sweep,
    args: [wrapped_modules['libfabric'].full_path(), '2', '12'],
    depends: wrapped_modules['libfabric'],
    protocol: 'tap',
    suite: 'host',
    is_parallel: false,
    priority: late,
    timeout: 300,
  )
endif
if 'verbs' in wrapped_modules
  test(
    'injection-verbs',
    find_program('../../support/in-rig'),
    args: [xylem_rig, one_processor, quick_starts, '--', injection_sweep, wrapped_modules['verbs'].full_path()]
    + ['2', '3', 'adapter', '--tap'],
    depends: wrapped_modules['verbs'],
    protocol: 'tap',
    suite: ['rig', 'rig-more'],
    priority: early,
    timeout: 300,
  )
endif
