fault_harness = declare_dependency(
  link_with: static_library('fault-harness', 'job.c', 'work.c', dependencies: [reference_dep, xylem_dep]),
  dependencies: [reference_dep, xylem_dep, threads],
)
fault_tests = executable(
  'test-faults',
  files('abort.c', 'expect.c', 'harmless.c', 'loss.c', 'mismatch.c', 'stall.c'),
  dependencies: [fault_harness, criterion],
)

fault_transports = {}
if not get_option('shm').disabled()
  fault_transports += {'shm': {'XYLEM_TRANSPORT': 'shm'}}
endif
if 'libfabric' in modules
  fault_transports += {'libfabric': {'XYLEM_TRANSPORT': 'libfabric', 'XYLEM_PROVIDER': 'tcp'}}
endif

# The cases mostly sleep, so several run at once. They assert deadlines, so other programs wait.
foreach name, variables : fault_transports
  test(
    'faults-' + name,
    fault_tests,
    args: ['--tap', '--jobs=6'],
    env: variables,
    depends: all_modules,
    protocol: 'tap',
    suite: 'host',
    is_parallel: false,
    timeout: 300,
  )
endforeach
