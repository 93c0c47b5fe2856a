bench_folder = '../../tools/bench'
costless_module = shared_module(
  'xylem-costless',
  bench_folder / 'costless.c',
  include_directories: public_include,
  gnu_symbol_visibility: 'hidden',
)

# A sanitizer brings an allocator and system calls of its own, which would be counted.
if get_option('b_sanitize') != 'none'
  subdir_done()
endif

counts = executable(
  'counts',
  'allocations.c',
  'large_transfers.c',
  'system_calls.c',
  include_directories: bench_folder,
  dependencies: [cases_dep, threads, libdl],
  export_dynamic: true,
)

costless = costless_module.full_path()
count_setups = [
  {'name': 'costless', 'transport': costless, 'cases': '@(steady|costless)/*', 'suite': ['host']},
  {'name': 'costless-gib', 'transport': costless, 'cases': 'huge/*', 'suite': ['host', 'large']},
]
if not get_option('shm').disabled()
  count_setups += {'name': 'shm', 'transport': 'shm', 'cases': '@(steady|shm)/*', 'suite': ['host']}
endif

foreach setup : count_setups
  test(
    'counts-' + setup['name'],
    xylem_run,
    args: ['-n', '2', '--', counts],
    env: stall_limit + {'XYLEM_TRANSPORT': setup['transport'], 'SPMD_CASES': setup['cases']},
    depends: costless_module,
    protocol: 'tap',
    suite: setup['suite'],
    # Calls without a wait need both ranks on a processor at once.
    is_parallel: setup['name'] != 'shm',
    timeout: 300,
  )
endforeach
