run_binding_sources = files('binding.c')
run_include = include_directories('.')

xylem_run = executable(
  'xylem-run',
  ['main.c', 'descendants.c', 'keeper.c', 'options.c', 'rank.c', run_binding_sources],
  c_args: '-DXYLEM_VERSION="@0@"'.format(meson.project_version()),
  dependencies: internal_dep,
  install: true,
)
