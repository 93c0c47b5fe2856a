conformance = executable(
  'conformance',
  'allreduce.c',
  'arguments.c',
  'arithmetic.c',
  'averages.c',
  'barrier.c',
  'concurrency.c',
  'descriptors.c',
  'log.c',
  'memory.c',
  'messages.c',
  'property.c',
  'reproducible.c',
  'requests.c',
  'scale.c',
  'split.c',
  'statistics.c',
  'trial.c',
  dependencies: [cases_dep, dependency('threads')],
)

# Patterns for SPMD_CASES. Cases that cannot apply to a set-up are left out, so that a skip always means that
# something is missing.
special = 'huge/*|short_writes/*|crowd/*|counts/*|one_host/*'
on_shm = '!(@0@|network/*)'.format(special)
# Where communicators and bytes are dear: the property test for every algorithm, and the rest for `auto` alone.
light = '@(property/*|network/*|!(@0@)/@(auto|reproducible-auto))'.format(special)

# A stalled call then fails with the library's own account, before the harness kills it.
stall_limit = {'XYLEM_TIMEOUT': '60s'}
all_modules = []
foreach name, module : modules
  all_modules += module
endforeach
sanitized = get_option('b_sanitize') != 'none'

# Sweeps stop at `kib`. Other cases use a quarter of that, and each rank's share of it must be too large for the
# transport's eager slots.
hostile = {'XYLEM_TRANSPORT': hostile_module.full_path(), 'CONFORMANCE_TRANSPORTS': 'hostile'}
host_setups = [
  {'name': 'hostile-3', 'env': hostile, 'ranks': 3, 'kib': 256, 'cases': '!(@0@)'.format(special)},
  {'name': 'hostile-6', 'env': hostile, 'ranks': 6, 'kib': 256, 'cases': '@(property/*|counts/*/auto)'},
  {
    'name': 'hostile-rails-3',
    'env': hostile + {'XYLEM_DEVICES': 'AB', 'XYLEM_QUEUE_PAIRS': '2'},
    'ranks': 3,
    'kib': 256,
    'cases': '@(property/*/auto|@(messages|split|concurrency|requests|memory)/*/auto)',
  },
  {
    'name': 'breaking-links-3',
    'env': hostile + {'XYLEM_DEVICES': 'AB', 'HOSTILE_BREAK_ODDS': '3000', 'XYLEM_LOG': 'error'},
    'ranks': 3,
    'kib': 256,
    'cases': '@(property/*/auto|reproducible/*|@(messages|split|concurrency|requests|memory)/*/auto)',
    'suite': 'threads',
  },
  {
    'name': 'short-writes',
    'env': hostile + {'HOSTILE_MAX_WRITE': '65536'},
    'ranks': 2,
    'kib': 1024,
    'cases': '@(short_writes/*|property/*/auto)',
  },
]
if not get_option('shm').disabled()
  shm = {'XYLEM_TRANSPORT': 'shm'}
  host_setups += [
    {'name': 'shm-1', 'env': shm, 'ranks': 1, 'kib': 64, 'cases': '!(@0@|network/*|with_peers/*)'.format(special)},
    {'name': 'shm-2', 'env': shm, 'ranks': 2, 'kib': 4096, 'cases': on_shm},
    {'name': 'shm-3', 'env': shm, 'ranks': 3, 'kib': 1024, 'cases': '@(@0@|one_host/*)'.format(on_shm), 'suite': 'threads'},
    {'name': 'shm-9', 'env': shm, 'ranks': 9, 'kib': 256, 'cases': '@(property/*|counts/*|reproducible/*|split/*)'},
  ]
  # Sanitizers would multiply the gigabytes that these take.
  if not sanitized
    host_setups += [
      {'name': 'shm-64', 'env': shm, 'ranks': 64, 'kib': 64, 'cases': 'crowd/*', 'suite': 'large'},
      {'name': 'shm-2-gib', 'env': shm, 'ranks': 2, 'kib': 64, 'cases': 'huge/*', 'suite': 'large'},
    ]
  endif
endif
if 'libfabric' in modules
  tcp = {'XYLEM_TRANSPORT': 'libfabric', 'XYLEM_PROVIDER': 'tcp'}
  host_setups += {'name': 'libfabric-tcp-3', 'env': tcp, 'ranks': 3, 'kib': 1024, 'cases': light}
endif
if 'verbs' in modules
  host_setups += {
    'name': 'verbs-3',
    'env': {'XYLEM_TRANSPORT': 'verbs'},
    'ranks': 3,
    'kib': 1024,
    'cases': '!(@0@)'.format(special),
    'suite': 'native',
  }
endif

# Sanitizers slow the reference down many times, and several chunks a rank take every path that more would.
sanitized_kib = 1024

foreach setup : host_setups
  kib = sanitized and setup['kib'] > sanitized_kib ? sanitized_kib : setup['kib']
  suites = setup.get('suite', '') == 'native' ? [] : ['host']
  test(
    'conformance-' + setup['name'],
    xylem_run,
    args: ['-n', setup['ranks'].to_string(), '--', conformance],
    env: setup['env'] + stall_limit + {'SPMD_LARGEST_BYTES': (kib * 1024).to_string(), 'SPMD_CASES': setup['cases']},
    depends: [hostile_module, all_modules],
    protocol: 'tap',
    suite: suites + setup.get('suite', []),
    timeout: 600,
  )
endforeach

# Hosts of three, two and two, with the ranks numbered across them.
if 'libfabric' in modules and not get_option('shm').disabled()
  test(
    'conformance-three-hosts',
    find_program('on-hosts'),
    args: [files('../../tools/bench/cluster'), '0120120', conformance],
    env: stall_limit + {
      'XYLEM_TRANSPORT': 'shm,libfabric',
      'XYLEM_PROVIDER': 'tcp',
      'SPMD_LARGEST_BYTES': (1024 * 1024).to_string(),
      'SPMD_CASES': '@(property/*/@(auto|hierarchical)|counts/*/hierarchical|with_peers/statistics_name*)',
    },
    depends: all_modules,
    protocol: 'tap',
    suite: 'host',
    timeout: 600,
  )
endif

# The suites `native` and `gpu` need hardware on this host, and so run only when asked for by name.
add_test_setup('portable', exclude_suites: ['native', 'gpu'], is_default: true)

rig_setups = []
if 'verbs' in modules
  rig_setups += {
    'name': 'verbs-one-guest',
    'rig': ['-n', '2'],
    'env': {'XYLEM_TRANSPORT': 'verbs'},
    'cases': '@(network/*|property/*/@(auto|ring|tree))',
  }
  rig_setups += {
    'name': 'verbs-two-guests',
    'rig': ['--hosts', '2', '-n', '3'],
    'env': {'XYLEM_TRANSPORT': 'verbs'},
    'cases': light,
  }
  if not get_option('shm').disabled()
    rig_setups += {
      'name': 'auto-two-guests',
      'rig': ['--hosts', '2', '-n', '4'],
      'env': {'XYLEM_TRANSPORT': 'auto', 'CONFORMANCE_TRANSPORTS': 'shm,verbs'},
      'cases': '@(property/*|@(reproducible|split|concurrency|with_peers)/*/?(reproducible-)auto)',
    }
  endif
  test(
    'perf-over-the-wire',
    find_program('perf-over-the-wire'),
    args: [files('../support/in-rig'), xylem_rig, xylem_perf],
    env: stall_limit,
    depends: all_modules,
    protocol: 'tap',
    suite: ['rig', 'rig-more'],
    is_parallel: false,
    timeout: 900,
  )
endif
if 'libfabric' in modules
  rig_setups += {
    'name': 'libfabric-verbs',
    'rig': ['--hosts', '2'],
    'env': {'XYLEM_TRANSPORT': 'libfabric', 'XYLEM_PROVIDER': 'verbs'},
    'cases': '@(network/*|property/*/@(auto|ring|direct)|@(memory|messages|reproducible|with_peers)/*/?(reproducible-)auto)',
  }
endif

foreach setup : rig_setups
  test(
    'conformance-' + setup['name'],
    find_program('../support/in-rig'),
    args: [
      xylem_rig, setup['rig'], '--env', 'SPMD_LARGEST_BYTES=262144', '--env', 'SPMD_DRAWS=60',
      '--env', 'SPMD_ROUNDS=600', '--env', 'SPMD_CASES=' + setup['cases'], '--env', 'CONFORMANCE_TRANSPORTS',
      '--', conformance, '--tap',
    ],
    env: setup['env'] + stall_limit,
    depends: all_modules,
    protocol: 'tap',
    suite: setup['name'].startswith('verbs-') ? 'rig' : ['rig', 'rig-more'],
    is_parallel: '--hosts' not in setup['rig'],
    priority: '--hosts' in setup['rig'] ? 0 : early,
    timeout: 900,
  )
endforeach
