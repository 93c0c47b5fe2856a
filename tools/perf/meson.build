perf_include = include_directories('.')
perf_data_sources = files('elements.c', 'data.c')
perf_survey_sources = files('survey.c', 'links_table.c')

xylem_perf = executable(
  'xylem-perf',
  perf_data_sources,
  perf_survey_sources,
  files('hosts.c', 'links.c', 'links_json.c', 'pair.c'),
  files('bench.c', 'collectives.c', 'json.c', 'main.c', 'measure.c', 'options.c'),
  files('footprint.c', 'laps.c', 'row.c', 'settle.c', 'table.c', 'traffic.c', 'trial.c'),
  files('buffers.c', 'usage.c', 'values.c', cuda_dep.found() ? 'gpu.c' : 'gpu_absent.c'),
  files('check/as_json.c', 'check/as_text.c', 'check/check.c', 'check/devices.c', 'check/ending.c'),
  files('check/findings.c', 'check/host.c', 'check/judge.c', 'check/meeting.c', 'check/operations.c'),
  files('check/registration.c', 'check/ring.c', 'check/variables.c', '../common/json_writer.c'),
  files('nccl_json.c', 'nccl_programs.c', 'nccl_table.c', 'nccl_variables.c'),
  # These hold no state, and are compiled in. For all else, the command uses the public headers.
  files('../../lib/tuning/grades.c', '../../lib/util/json.c', '../../lib/util/text.c'),
  files('../../transports/verbs/device_list.c'),
  include_directories: [internal_include, include_directories('../../transports/verbs')],
  dependencies: [xylem_dep, cuda_dep, libm, libdl, threads],
  install: true,
  install_rpath: '$ORIGIN/..' / get_option('libdir') + ':' + get_option('prefix') / get_option('libdir'),
)

# In bin, these would hide the real nccl-tests. They are relative where they can be, so that the prefix can move.
perf_links = get_option('libexecdir') / 'xylem/nccl-tests'
perf_prefix = get_option('prefix')
if not perf_links.startswith('/')
  perf_prefix = ''
  foreach folder : perf_links.split('/')
    perf_prefix = perf_prefix / '..'
  endforeach
endif
foreach name : [
  'all_gather',
  'all_reduce',
  'alltoall',
  'alltoallv',
  'broadcast',
  'gather',
  'hypercube',
  'reduce',
  'reduce_scatter',
  'scatter',
  'sendrecv',
]
  install_symlink(
    name + '_perf',
    install_dir: perf_links,
    pointing_to: perf_prefix / get_option('bindir') / 'xylem-perf',
  )
endforeach
