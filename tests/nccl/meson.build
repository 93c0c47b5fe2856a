nccl_harness = executable(
  'nccl-harness',
  'driver.c',
  'main.c',
  'traffic.c',
  'trouble.c',
  include_directories: [public_include, internal_include],
  dependencies: [threads, libdl],
  export_dynamic: true,
)

# The versions differ only in their entry points, so where a process is slow to start, the older one runs in part.
fewer_cases = '@(v11/*|v8/@(every_device|a_full_window)*)'

nccl_setups = {
  'hostile': {
    'XYLEM_TRANSPORT': hostile_module.full_path(),
    'XYLEM_DEVICES': 'AB',
    'HARNESS_DEVICES': '2',
    'HOSTILE_MAX_WRITE': '100000',
  },
}
if 'libfabric' in modules
  nccl_setups += {'libfabric-tcp': {'XYLEM_TRANSPORT': 'libfabric', 'XYLEM_PROVIDER': 'tcp'} + libfabric_leaks}
endif

foreach name, variables : nccl_setups
  test(
    'nccl-' + name,
    nccl_harness,
    args: ['--tap', nccl_plugin.full_path(), name == 'hostile' ? '*' : fewer_cases],
    env: variables + {'NCCL_SOCKET_IFNAME': 'lo'},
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
    suite: 'rig',
    priority: early,
    timeout: 900,
  )
endif
