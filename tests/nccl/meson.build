nccl_harness = executable(
  'nccl-harness',
  'cables.c',
  'driver.c',
  'fake_gpu.c',
  'gpu.c',
  'main.c',
  'pair.c',
  'system.c',
  'traffic.c',
  'trouble.c',
  include_directories: [public_include, internal_include],
  dependencies: [threads, libdl],
  export_dynamic: true,
)

# The versions differ only in their entry points, so where a process is slow to start, the older one runs in part.
fewer_cases = '@(v11/!(cable_*|gpu_*)|v8/@(every_device|a_full_window)*)'

# Each has its cases, and its variables.
hostile = {'XYLEM_TRANSPORT': hostile_module.full_path(), 'HOSTILE_MAX_WRITE': '100000'}
nccl_setups = {
  'hostile': [[], hostile + {'XYLEM_DEVICES': 'AB', 'HARNESS_DEVICES': '2'}],
  'breaking-links': [
    'v11/@(messages_of|a_full_window|many_connections)*',
    hostile + {'XYLEM_DEVICES': 'AB', 'HOSTILE_BREAK_ODDS': '100', 'XYLEM_LOG': 'error'},
  ],
  'cables': ['v11/cable_*', hostile + {'XYLEM_DEVICES': 'ABC', 'HOSTILE_BREAK_ODDS': '1000000000'}],
}
if 'libfabric' in modules
  nccl_setups += {
    'libfabric-tcp': [fewer_cases, {'XYLEM_TRANSPORT': 'libfabric', 'XYLEM_PROVIDER': 'tcp'} + libfabric_leaks],
  }
endif

foreach name, setup : nccl_setups
  test(
    'nccl-' + name,
    nccl_harness,
    args: ['--tap', nccl_plugin.full_path(), setup[0]],
    env: setup[1] + {'NCCL_SOCKET_IFNAME': 'lo'},
    depends: [nccl_plugin, hostile_module, all_modules],
    protocol: 'tap',
    suite: 'host',
    timeout: 600,
  )
endforeach

if 'libfabric' in modules
  test(
    'nccl-fallback',
    launcher_python,
    args: ['-B', files('test_fallback.py'), nccl_plugin.full_path()],
    env: libfabric_leaks + {
      'HARNESS': nccl_harness.full_path(),
      'PYTHONPATH': meson.current_source_dir() / '../unit/launchers',
    },
    depends: [nccl_harness, nccl_plugin, modules['libfabric']],
    protocol: 'tap',
    suite: 'host',
    timeout: 300,
  )
endif

if 'verbs' in modules
  test(
    'nccl-verbs',
    find_program('../support/in-rig'),
    args: [
      xylem_rig, quick_starts, '--links', '2', '--env', 'HARNESS_DEVICES=2',
      '--', nccl_harness, '--tap', nccl_plugin.full_path(), fewer_cases,
    ],
    env: {'XYLEM_TRANSPORT': 'verbs'},
    depends: [nccl_plugin, all_modules],
    protocol: 'tap',
    suite: ['rig', 'rig-more'],
    priority: early,
    timeout: 900,
  )
  # Link 0 is the management network.
  test(
    'nccl-gpudirect',
    find_program('../support/in-rig'),
    args: [
      xylem_rig, quick_starts, '--hosts', '2', '--links', '3', '--env', 'NCCL_SOCKET_IFNAME=eth0',
      '--', nccl_harness, '--tap', nccl_plugin.full_path(), '@(v11/gpu_*|v8/gpu_memory_meets*)',
    ],
    env: {'XYLEM_TRANSPORT': 'verbs', 'XYLEM_DEVICES': 'rxe1,rxe2'},
    depends: [nccl_plugin, all_modules],
    protocol: 'tap',
    suite: ['rig', 'rig-more'],
    is_parallel: false,
    timeout: 600,
  )
endif
