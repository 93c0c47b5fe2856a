schedule_tests = executable(
  'test-schedules',
  files('checker.c', 'collectives.c', 'execute.c', 'inspect.c', 'memory.c', 'uneven.c'),
  files('algorithms_test.c', 'checker_test.c', 'connections_test.c', 'plans_test.c', 'uneven_test.c'),
  dependencies: [internal_dep, criterion],
)
# The longest case only takes the same code to more ranks, and would take minutes under a sanitizer.
schedule_cases = get_option('b_sanitize') == 'none' ? [] : ['--filter', '!(algorithms/*up_to_130)']
test('schedules', schedule_tests, protocol: 'tap', args: ['--tap', schedule_cases], suite: 'unit', timeout: 900)

if not get_option('shm').disabled()
  test(
    'forms-on-the-engine',
    executable(
      'test-forms',
      files('engine_test.c', '../../support/lock_limit.c', '../../support/thread_job.c'),
      c_args: '-DHOSTILE_MODULE="@0@"'.format(hostile_module.full_path()),
      dependencies: [internal_dep, reference_dep, criterion],
    ),
    depends: hostile_module,
    protocol: 'tap',
    args: ['--tap', '--jobs=1'],
    suite: 'host',
    timeout: 400,
  )
endif

# Each basic block of these files calls the test, which so counts their work.
counted_survey = static_library(
  'counted-survey',
  files('../../../lib/tuning/grades.c', '../../../lib/tuning/survey.c'),
  c_args: '-fsanitize-coverage=trace-pc',
  dependencies: internal_dep.partial_dependency(includes: true),
)
test(
  'survey',
  executable('test-survey', 'survey_test.c', link_whole: counted_survey, dependencies: [internal_dep, criterion]),
  protocol: 'tap',
  args: ['--tap'],
  suite: 'unit',
  timeout: 120,
)
