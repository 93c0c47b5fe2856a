transport_pair = declare_dependency(
  link_with: static_library('transport-pair', 'pair.c', include_directories: public_include, dependencies: criterion),
  include_directories: public_include,
  dependencies: [criterion, threads, libdl],
)

# Any module that writes can be put under this test; pair.h names the variables.
transport_contract = executable('transport-contract', 'contract.c', dependencies: transport_pair)

# Name, program, module, provider.
transport_tests = [
  ['contract-hostile', transport_contract, hostile_module, ''],
  ['hostile', executable('transport-hostile', 'hostile.c', dependencies: transport_pair), hostile_module, ''],
]
if 'libfabric' in modules
  transport_libfabric = executable(
    'transport-libfabric',
    'libfabric.c',
    dependencies: transport_pair,
    export_dynamic: true,
  )
  transport_datagram = executable(
    'transport-datagram',
    'datagram.c',
    include_directories: libfabric_include,
    dependencies: [transport_pair, libfabric.partial_dependency(compile_args: true, includes: true)],
  )
  transport_providers = executable(
    'transport-providers',
    'providers.c',
    libfabric_logic_sources,
    include_directories: [public_include, libfabric_include],
    dependencies: [criterion, libfabric],
  )
  transport_tests += [
    ['contract-libfabric', transport_contract, modules['libfabric'], ''],
    ['contract-libfabric-tcp', transport_contract, modules['libfabric'], 'tcp'],
    # Reliable datagram endpoints, as on EFA.
    ['contract-libfabric-rxm', transport_contract, modules['libfabric'], 'tcp;ofi_rxm'],
    ['libfabric-datagram', transport_datagram, modules['libfabric'], 'tcp;ofi_rxm'],
    ['libfabric-providers', transport_providers, modules['libfabric'], ''],
    ['libfabric', transport_libfabric, modules['libfabric'], ''],
    ['libfabric-tcp', transport_libfabric, modules['libfabric'], 'tcp'],
  ]
  test(
    'transport-contract-libfabric-verbs',
    find_program('env'),
    args: [
      xylem_rig, one_processor, quick_starts,
      '--', 'env', 'TRANSPORT_MODULE=' + modules['libfabric'].full_path(), 'TRANSPORT_PROVIDER=verbs',
      transport_contract.full_path(), '--tap', '--jobs', '2',
    ],
    depends: [transport_contract, modules['libfabric']],
    protocol: 'tap',
    suite: ['rig', 'rig-more'],
    priority: early,
    timeout: 300,
  )
endif

foreach case : transport_tests
  test(
    'transport-' + case[0],
    case[1],
    args: ['--tap', '--jobs', '4'],
    env: {'TRANSPORT_MODULE': case[2].full_path(), 'TRANSPORT_PROVIDER': case[3], 'TRANSPORT_ROUTE': '127.0.0.1'}
    + libfabric_leaks,
    depends: case[2],
    protocol: 'tap',
    suite: 'unit',
    timeout: 120,
  )
endforeach
