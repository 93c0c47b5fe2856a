agreement_tests = executable(
  'test-agreement',
  files('agreement_test.c', 'outage_test.c', 'relay_test.c', 'roll_test.c', 'simulator.c'),
  link_args: '-Wl,--wrap=realloc',
  dependencies: [internal_dep, criterion],
)
test('agreement', agreement_tests, protocol: 'tap', args: ['--tap'], suite: 'unit', timeout: 600)

growth_tests = executable(
  'test-agreement-growth',
  files('crowd.c', 'growth_test.c'),
  dependencies: [internal_dep, criterion],
)
test('agreement-growth', growth_tests, protocol: 'tap', args: ['--tap', '--jobs=1'], suite: 'unit', timeout: 300)

models = {
  'agreement': ['RANKS=4,BALLOTS=2', 'RANKS=3,BALLOTS=2'],
  'cuts': ['RANKS=4', 'RANKS=2'],
  'stream': ['FRAMES=3,DIALS=3'],
}
foreach model, sizes : models
  test(
    model + '-model',
    find_program('check-model'),
    args: [files(model + '.pml'), sizes],
    protocol: 'tap',
    suite: 'unit',
    timeout: 240,
  )
endforeach

if not get_option('shm').disabled()
  second_loss = executable(
    'second-loss',
    'second_loss.c',
    link_args: '-Wl,--wrap=comm_create_child',
    dependencies: internal_dep,
  )
  test(
    'shrink-second-loss',
    xylem_run,
    args: ['-n', '5', '--keep-going', '--', second_loss],
    env: {'XYLEM_TRANSPORT': 'shm', 'XYLEM_TIMEOUT': '20s'},
    protocol: 'tap',
    suite: 'host',
    timeout: 120,
  )
  test(
    'shrink-lost-relays',
    xylem_run,
    args: ['-n', '48', '--keep-going', '--', executable('lost-relays', 'lost_relays.c', dependencies: internal_dep)],
    env: {'XYLEM_TRANSPORT': 'shm', 'XYLEM_TIMEOUT': '60s'},
    protocol: 'tap',
    suite: 'host',
    is_parallel: false,
    timeout: 240,
  )
endif
