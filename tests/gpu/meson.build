if not cuda_dep.found() or get_option('shm').disabled()
  subdir_done()
endif

gpu_support = declare_dependency(sources: files('gpu.c'), dependencies: [cuda_dep, libdl, threads, xylem_dep])

via_gpu_wraps = []
foreach name : [
  'allreduce', 'reduce', 'reduce_scatter', 'broadcast', 'scatter', 'gather', 'allgather', 'alltoall', 'reduce_scatterv',
  'allgatherv', 'scatterv', 'gatherv', 'alltoallv', 'send', 'recv', 'recv_any', 'wait', 'test',
]
  via_gpu_wraps += '-Wl,--wrap=xylem_' + name
endforeach
via_gpu = declare_dependency(sources: files('via_gpu.c'), link_args: via_gpu_wraps, dependencies: gpu_support)

gpu_conformance = executable(
  'conformance-gpu',
  objects: conformance.extract_all_objects(recursive: false),
  dependencies: [via_gpu, spmd_dep],
)
gpu_faults = executable(
  'test-faults-gpu',
  objects: fault_tests.extract_all_objects(recursive: false),
  dependencies: [via_gpu, fault_harness, criterion],
)
gpu_streams = executable(
  'test-gpu',
  files('driver_test.c', 'mishaps_test.c', 'ranks.c', 'streams_test.c', '../faults/expect.c'),
  dependencies: [gpu_support, fault_harness, criterion],
)

# Cases that look into the library's use of host memory, or watch a host buffer fill, cannot go through a GPU.
gpu_light = '@(property/*/auto|@(barrier|reproducible|requests)/*/?(reproducible-)auto|messages/@(tags*|from_any*)/auto)'
gpu_full = '@(property/*|@(allreduce|arithmetic|barrier|reproducible|requests|split)/*/?(reproducible-)auto'
gpu_full += '|concurrency/!(requests_advance*)/auto|messages/@(tags*|with_one*|to_oneself*|from_any*|*empty*)/auto)'
# Under a hazard, all ranks must make their calls in one order, as with NCCL.
gpu_in_order = '@(property/*/auto|requests/@(many*|testing*)/auto)'

gpu_setups = [
  {'name': 'shm-3', 'env': shm, 'ranks': 3, 'cases': gpu_full},
  {'name': 'shm-1', 'env': shm, 'ranks': 1, 'cases': 'property/*/auto'},
  {'name': 'shm-4', 'env': shm, 'ranks': 4, 'cases': gpu_in_order, 'hazard': 'one-queue'},
  {'name': 'shm-2', 'env': shm, 'ranks': 2, 'cases': gpu_in_order, 'hazard': 'module-loads'},
]
if 'libfabric' in modules
  gpu_setups += {'name': 'tcp-3', 'env': tcp, 'ranks': 3, 'cases': gpu_light}
endif

# Name, command, environment, hazard, and whether it asserts deadlines.
gpu_tests = []
foreach setup : gpu_setups
  sizes = {'SPMD_LARGEST_BYTES': ((sanitized ? 2 : 4) * 1024 * 1024).to_string(), 'SPMD_DRAWS': sanitized ? '15' : '50'}
  gpu_tests += [
    [
      'conformance-' + setup['name'],
      [xylem_run, '-n', setup['ranks'].to_string(), '--', gpu_conformance],
      setup['env'] + stall_limit + sizes + {'SPMD_CASES': setup['cases']},
      setup.get('hazard', ''),
      false,
    ],
  ]
endforeach
# The stand-in's own threads poll, so they would count as a waiter's time.
gpu_fault_cases = {
  'shm': sanitized ? 'abort/*' : '!(stall/waiters*|stall/ranks_that_share_a_core*)',
  'libfabric': '@(abort/*|loss/*rank_0|mismatch/*eager_limit)',
}
foreach name, variables : fault_transports
  gpu_tests += [
    [
      'faults-' + name,
      [gpu_faults, '--tap', '--jobs=6', '--filter', gpu_fault_cases[name]],
      variables + {'VIA_GPU_REQUESTS': '1'},
      '',
      true,
    ],
  ]
endforeach
foreach hazard : ['', 'one-queue', 'module-loads']
  gpu_tests += [['streams', [gpu_streams, '--tap', '--jobs=6'], shm, hazard, true]]
endforeach

has_gpu = executable('has-gpu', 'has_gpu.c', dependencies: xylem_dep)
foreach each : gpu_tests
  hazard = each[3]
  name = each[0] + (hazard == '' ? '' : '-' + hazard)
  common = {'protocol': 'tap', 'timeout': 600, 'is_parallel': not each[4], 'priority': each[4] ? late : 0}
  test(
    'stand-in-' + name,
    find_program('env'),
    args: each[1],
    env: each[2] + cuda_stand_in_path + libfabric_leaks + (hazard == '' ? {} : {'CUDA_STAND_IN': hazard}),
    depends: [all_modules, cuda_stand_in],
    # ThreadSanitizer cannot follow ranks that are forked from Criterion's workers, which have threads.
    suite: ['host'] + (name == 'conformance-shm-4-one-queue' ? ['threads'] : []),
    kwargs: common,
  )
  if hazard != 'module-loads'
    test(
      'gpu-' + name,
      has_gpu,
      args: each[1],
      env: each[2] + (hazard == '' ? {} : {'CUDA_DEVICE_MAX_CONNECTIONS': '1'}),
      depends: all_modules,
      suite: 'gpu',
      kwargs: common,
    )
  endif
endforeach

if 'verbs' in modules
  gpu_in_rig = {
    'conformance': [
      ['--hosts', '2', '--env', 'SPMD_DRAWS=25', '--env', 'SPMD_LARGEST_BYTES=2097152', '--env', 'SPMD_CASES=property/any*/auto'],
      [gpu_conformance, '--tap'],
    ],
    'faults': [
      ['--env', 'FAULTS_ADDRESS=10.77.0.1', '--env', 'VIA_GPU_REQUESTS=1'],
      [gpu_faults, '--tap', '--jobs=1', '--filter', '@(loss/*rank_0|stall/*stopped_rank_and*)'],
    ],
  }
  foreach name, run : gpu_in_rig
    test(
      'stand-in-@0@-verbs'.format(name),
      find_program('../support/in-rig'),
      args: [xylem_rig, quick_starts, run[0], '--env', 'LD_LIBRARY_PATH=' + cuda_stand_in_path['LD_LIBRARY_PATH'], '--', run[1]],
      env: {'XYLEM_TRANSPORT': 'verbs'},
      depends: [all_modules, cuda_stand_in],
      protocol: 'tap',
      suite: ['rig', 'rig-more'],
      is_parallel: false,
      timeout: 600,
    )
  endforeach
endif
