perf_include = include_directories('.')
perf_data_sources = files('elements.c', 'data.c')
perf_survey_sources = files('survey.c', 'links_table.c')

xylem_perf = executable(
  'xylem-perf',
  perf_data_sources,
  perf_survey_sources,
  files('hosts.c', 'links.c', 'links_json.c', 'pair.c'),
  files('bench.c', 'collectives.c', 'json.c', 'main.c', 'measure.c', 'options.c'),
  files('row.c', 'table.c', 'trial.c', 'usage.c'),
  # The rule for a slow link and JSON's escapes are compiled in. For all else, the command uses the public API.
  files('../../lib/tuning/grades.c', '../../lib/util/json.c'),
  include_directories: internal_include,
  dependencies: [xylem_dep, libm],
  install: true,
  install_rpath: '$ORIGIN/..' / get_option('libdir') + ':' + get_option('prefix') / get_option('libdir'),
)
