# Every build replays the corpus. The one that `tools/dev fuzz` configures also has the fuzzers.
stand_ins = []
foreach name : ['mesh_send', 'mesh_spread', 'mesh_give_up', 'mesh_is_contact', 'mesh_unanswered_since']
  stand_ins += '-Wl,--wrap=' + name
endforeach
foreach name : ['progress_enrol', 'progress_withdraw', 'progress_summon']
  stand_ins += '-Wl,--wrap=' + name
endforeach

foreach name : ['settings', 'frames', 'channel', 'mail']
  sources = files(name + '.c') + (name in ['channel', 'mail'] ? files('puppets.c') : [])
  link_args = name == 'mail' ? stand_ins : []
  test(
    'corpus-' + name,
    executable('replay-' + name, sources, 'replay.c', dependencies: internal_dep, link_args: link_args),
    args: meson.current_source_dir() / 'corpus' / name,
    protocol: 'tap',
    suite: 'unit',
  )
  if '-fsanitize=fuzzer-no-link' in get_option('c_args')
    executable('fuzz-' + name, sources, dependencies: internal_dep, link_args: link_args + '-fsanitize=fuzzer')
  endif
endforeach
