launched_member = executable('member', 'member.c', dependencies: xylem_dep)

# Each entry is a name, a script, and what its environment adds.
launched_tests = [['launchers-variables', 'test_variables.py', {}]]
# The launchers' own libraries leak, and the program that also uses MPI is built without a sanitizer.
if get_option('b_sanitize') == 'none' and 'libfabric' in modules
  launched_tests += [
    ['launchers-open-mpi-4', 'test_mpirun.py', {'OPEN_MPI': 'system'}],
    ['launchers-open-mpi-5', 'test_mpirun.py', {'OPEN_MPI': 'conda-forge'}],
  ]
endif

foreach entry : launched_tests
  test(
    entry[0],
    launcher_python,
    args: ['-B', files(entry[1]), launched_member],
    env: libfabric_leaks + entry[2] + {'PYTHONPATH': meson.current_source_dir() / '../unit/launchers'},
    depends: [all_modules, xylem_run],
    protocol: 'tap',
    suite: 'host',
    timeout: 600,
  )
endforeach
