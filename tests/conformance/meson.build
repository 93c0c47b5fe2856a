conformance = executable(
  'conformance',
  'allreduce.c',
  'arguments.c',
  'arithmetic.c',
  'barrier.c',
  'memory.c',
  'requests.c',
  'statistics.c',
  'trial.c',
  dependencies: spmd_dep,
)

# Tests that cannot apply to a set-up are left out, so that a skip always means that something is missing.
without_network = ['--filter', '!(network/*)']
without_peers = ['--filter', '!(network/*|with_peers/*)']
# A stalled call then fails with the library's own account, before the harness kills it.
stall_limit = {'XYLEM_TIMEOUT': '60s'}
all_modules = []
foreach name, module : modules
  all_modules += module
endforeach

# Each set-up maps a rank count to the KiB at which its sweeps stop. Other tests use a quarter of that, and each rank's
# share of it must be too large for the transport's eager slots.
host_setups = [
  {
    'name': 'hostile',
    'env': {'XYLEM_TRANSPORT': hostile_module.full_path(), 'CONFORMANCE_TRANSPORTS': 'hostile'},
    'ranks': {'2': 512, '3': 256, '5': 64},
  },
]
if not get_option('shm').disabled()
  host_setups += {
    'name': 'shm',
    'env': {'XYLEM_TRANSPORT': 'shm'},
    'ranks': {'1': 256, '2': 8192, '3': 4096, '5': 512, '8': 64},
  }
endif
if 'libfabric' in modules
  host_setups += {
    'name': 'libfabric-tcp',
    'env': {'XYLEM_TRANSPORT': 'libfabric', 'XYLEM_PROVIDER': 'tcp'},
    'ranks': {'2': 4096, '3': 1024, '5': 1536},
  }
endif
if 'verbs' in modules
  host_setups += {'name': 'verbs', 'env': {'XYLEM_TRANSPORT': 'verbs'}, 'ranks': {'2': 1024, '3': 256}}
endif

# Sanitizers slow the reference down many times, and several chunks a rank take every path that more would.
sanitized_largest = 1536

foreach setup : host_setups
  foreach ranks, largest : setup['ranks']
    if get_option('b_sanitize') != 'none' and largest > sanitized_largest
      largest = sanitized_largest
    endif
    suites = setup['name'] == 'verbs' ? ['native'] : ['host']
    filter = []
    if setup['name'] == 'shm'
      suites += ranks in ['2', '5'] ? ['threads'] : []
      filter = ranks == '1' ? without_peers : without_network
    endif
    test(
      'conformance-@0@-@1@'.format(setup['name'], ranks),
      xylem_run,
      args: ['-n', ranks, '--', conformance, filter],
      env: setup['env'] + stall_limit + {'SPMD_LARGEST_BYTES': '@0@'.format(largest * 1024)},
      depends: [hostile_module, all_modules],
      protocol: 'tap',
      suite: suites,
      timeout: 600,
    )
  endforeach
endforeach

# The suite `native` needs an RDMA device on this host, and so runs only when asked for by name.
add_test_setup('portable', exclude_suites: 'native', is_default: true)

rig_setups = []
if 'verbs' in modules
  rig_setups += [
    {'name': 'verbs-one-guest', 'rig': ['--cpus', '1', '-n', '3'], 'env': {'XYLEM_TRANSPORT': 'verbs'}},
    {'name': 'verbs-two-guests', 'rig': ['--hosts', '2'], 'env': {'XYLEM_TRANSPORT': 'verbs'}},
  ]
  if not get_option('shm').disabled()
    rig_setups += {
      'name': 'auto-two-guests',
      'rig': ['--hosts', '2', '-n', '4'],
      'env': {'XYLEM_TRANSPORT': 'auto', 'CONFORMANCE_TRANSPORTS': 'shm,verbs'},
      'filter': without_network,
    }
  endif
  test(
    'perf-over-the-wire',
    find_program('perf-over-the-wire'),
    args: [files('../support/in-rig'), xylem_rig, xylem_perf],
    env: stall_limit,
    depends: all_modules,
    protocol: 'tap',
    suite: 'rig',
    is_parallel: false,
    timeout: 900,
  )
endif
if 'libfabric' in modules
  rig_setups += {
    'name': 'libfabric-verbs',
    'rig': ['--hosts', '2'],
    'env': {'XYLEM_TRANSPORT': 'libfabric', 'XYLEM_PROVIDER': 'verbs'},
  }
endif

foreach setup : rig_setups
  test(
    'conformance-' + setup['name'],
    find_program('../support/in-rig'),
    args: [
      xylem_rig, setup['rig'], '--env', 'SPMD_LARGEST_BYTES=262144', '--env', 'CONFORMANCE_TRANSPORTS',
      '--', conformance, '--tap', setup.get('filter', []),
    ],
    env: setup['env'] + stall_limit,
    depends: all_modules,
    protocol: 'tap',
    suite: 'rig',
    is_parallel: false,
    timeout: 900,
  )
endforeach
