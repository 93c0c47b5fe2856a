# What a program may do to its own process while it uses the library.
closed_streams = executable('closed-streams', 'streams.c', dependencies: [xylem_dep, threads])
unloader = executable('unload', 'unload.c', include_directories: public_include, dependencies: libdl)

foreach name, variables : fault_transports
  # libfabric's descriptors cannot be moved.
  foreach moment : ['before', 'after'] + (name == 'shm' ? ['unguarded'] : [])
    test(
      'streams-closed-@0@-@1@'.format(moment, name),
      xylem_run,
      args: ['-n', '2', '--', closed_streams, moment],
      env: variables + libfabric_leaks,
      depends: all_modules,
      suite: 'host',
      timeout: 120,
    )
  endforeach
  test(
    'unload-' + name,
    xylem_run,
    args: ['-n', '2', '--', unloader, libxylem, nccl_plugin, all_modules],
    env: variables + libfabric_leaks,
    suite: 'host',
    timeout: 120,
  )
endforeach
