agreement_tests = executable(
  'test-agreement',
  files('agreement_test.c', 'outage_test.c', 'simulator.c'),
  dependencies: [internal_dep, criterion],
)
test('agreement', agreement_tests, protocol: 'tap', args: ['--tap'], suite: 'unit', timeout: 120)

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
endif
