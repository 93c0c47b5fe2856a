plan_include = include_directories('.')
plan_count_sources = files('chain.c', 'cluster.c', 'count.c', 'support.c')

xylem_plan = executable(
  'xylem-plan',
  plan_count_sources,
  files('compare.c', 'dot.c', 'main.c', 'options.c', 'steps.c', 'units.c', 'usage.c'),
  dependencies: [internal_dep, libm],
  install: true,
)
