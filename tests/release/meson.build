python = find_program('python3')
test('includes', python, args: ['-B', files('includes.py')], protocol: 'tap', suite: 'host')
test('calls', python, args: ['-B', files('calls.py'), internal_library], protocol: 'tap', suite: 'host')

settings_page = find_program('settings-page')
test('settings-page', settings_page, args: [xylem_info], protocol: 'tap', suite: 'host')
run_target('update-settings-page', command: [settings_page, xylem_info, '--update'])

names = find_program('names')
commands = [xylem_info, xylem_perf, xylem_plan, xylem_rig, xylem_run]
test('names', names, args: commands, protocol: 'tap', suite: 'host')
run_target('update-names', command: [names, commands, '--update'])

# Sanitizers add symbols, and the types come from the debugging information.
if get_option('b_sanitize') == 'none' and get_option('debug')
  test('headers', find_program('headers'), args: [libxylem, meson.project_version()], protocol: 'tap', suite: 'host')

  table = shared_module('transport-table', 'transport_table.c', include_directories: public_include)
  abi = find_program('abi')
  test('abi', abi, args: [libxylem, table], protocol: 'tap', suite: 'host', timeout: 120)
  run_target('update-abi', command: [abi, libxylem, table, '--update'])
endif
