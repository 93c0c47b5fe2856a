subdir('injection')
subdir('setup')

fault_harness = declare_dependency(
  link_with: static_library('fault-harness', 'job.c', 'work.c', dependencies: [reference_dep, xylem_dep]),
  dependencies: [reference_dep, xylem_dep, threads, libdl],
)
fault_tests = executable(
  'test-faults',
  files('abort.c', 'blame.c', 'expect.c', 'groups.c', 'harmless.c', 'loss.c', 'mismatch.c', 'stall.c'),
  dependencies: [fault_harness, criterion],
)
chaos = executable(
  'chaos-run',
  files(
    'chaos/cuts.c',
    'chaos/director.c',
    'chaos/harms.c',
    'chaos/leaks.c',
    'chaos/main.c',
    'chaos/network.c',
    'chaos/rank.c',
    'chaos/rounds.c',
    'chaos/training.c',
  ),
  dependencies: fault_harness,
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
    priority: late,
    timeout: 300,
  )
  test(
    'chaos-' + name,
    chaos,
    args: ['--rounds', '24'],
    env: variables,
    depends: all_modules,
    protocol: 'tap',
    suite: 'host',
    is_parallel: false,
    priority: late,
    timeout: 300,
  )
endforeach

if 'shm' in fault_transports and 'libfabric' in fault_transports
  test(
    'chaos-hosts',
    chaos,
    args: ['--hosts', '--rounds', '48'],
    env: {'XYLEM_TRANSPORT': 'shm,libfabric', 'XYLEM_PROVIDER': 'tcp'},
    depends: all_modules,
    protocol: 'tap',
    suite: 'host',
    is_parallel: false,
    priority: late,
    timeout: 300,
  )
endif

if 'verbs' in modules
  # The cases that reach the transport's own failure paths, and then a chaos run, in one boot.
  cases_on_verbs = [
    'abort/*',
    'harmless/*',
    'leave/what_was_sent*',
    'loss/*@(rank_0|child)*',
    'mismatch/*eager_limit',
    'stall/*stopped_rank_and*',
  ]
  test(
    'faults-verbs',
    find_program('../support/in-rig'),
    args: [xylem_rig, quick_starts, '--env', 'FAULTS_ADDRESS=10.77.0.1', '--', files('cases-then-chaos'), chaos]
    + [fault_tests, '--tap', '--jobs=2', '--filter', '@(' + '|'.join(cases_on_verbs) + ')'],
    env: {'XYLEM_TRANSPORT': 'verbs'},
    depends: all_modules,
    protocol: 'tap',
    suite: 'rig',
    is_parallel: false,
    timeout: 600,
  )
endif
