closed_form_tests = executable(
  'test-closed-forms',
  'closed_forms_test.c',
  plan_count_sources,
  include_directories: plan_include,
  dependencies: [internal_dep, criterion, libm],
)
test('closed-forms', closed_form_tests, protocol: 'tap', args: ['--tap'], suite: 'unit', timeout: 200)
test('plan-command', find_program('command.py'), args: [xylem_plan], protocol: 'tap', suite: 'unit', timeout: 200)

plan_manual = find_program('manual.py')
test('plan-manual', plan_manual, args: [xylem_plan], protocol: 'tap', suite: 'unit', timeout: 100)
run_target('update-algorithms-page', command: [plan_manual, xylem_plan, '--update'])
