# These tests watch the library choose between transports, so they need the choice.
if 'libfabric' not in modules or get_option('shm').disabled()
  subdir_done()
endif

# It exports its own send(), to count the library's calls.
scripted_rank = executable(
  'scripted-rank',
  files('hindrances.c', 'link_store.c', 'scripted_rank.c'),
  dependencies: xylem_dep,
  export_dynamic: true,
)

foreach topic : ['start_up', 'strangers', 'hosts', 'networks', 'cables', 'clusters', 'growing']
  test(
    'setup-' + topic.replace('_', '-'),
    find_program('python3'),
    args: ['-B', files('test_@0@.py'.format(topic)), scripted_rank] + (topic in ['networks', 'cables'] ? [xylem_info] : []),
    env: libfabric_leaks,
    depends: all_modules,
    protocol: 'tap',
    suite: 'host',
    timeout: 300,
  )
endforeach

# Sanitizers would multiply the 2 GB that this takes.
if not sanitized
  test(
    'setup-large-job',
    find_program('python3'),
    args: ['-B', files('test_large_job.py'), scripted_rank, xylem_run],
    protocol: 'tap',
    suite: ['host', 'large'],
    is_parallel: false,
    timeout: 300,
  )
endif

if 'verbs' in modules
  test(
    'setup-awkward-networks',
    find_program('../../support/in-rig'),
    args: [
      xylem_rig, '--hosts', '2', '--links', '4', '--keep-going', quick_starts,
      '--', files('awkward-networks'), scripted_rank,
      executable('rdmacm-stranger', 'rdmacm_stranger.c', dependencies: [ibverbs, rdmacm]), '--tap',
    ],
    depends: all_modules,
    protocol: 'tap',
    suite: 'rig',
    is_parallel: false,
    timeout: 900,
  )
  test(
    'setup-failing-cables',
    find_program('../../support/in-rig'),
    args: [
      xylem_rig, '--hosts', '2', '--links', '2', '--keep-going', quick_starts,
      '--', files('failing-cables'), scripted_rank, '--tap',
    ],
    depends: all_modules,
    protocol: 'tap',
    suite: ['rig', 'rig-more'],
    is_parallel: false,
    timeout: 600,
  )
endif
