info_args = [
  '-DLIBRARY_FILE="libxylem.so.@0@"'.format(meson.project_version().split('.')[0]),
  '-DLIBRARY_FROM_BUILT="../.."',
  '-DLIBRARY_FROM_INSTALLED="@0@"'.format('..' / get_option('libdir')),
  '-DLIBRARY_FOLDER="@0@"'.format(get_option('prefix') / get_option('libdir')),
]
# Headers only, so that it starts on a host without these libraries.
info_headers = []
if 'verbs' in modules
  info_args += '-DHAS_VERBS'
  info_headers += ibverbs.partial_dependency(compile_args: true, includes: true)
endif
if 'libfabric' in modules
  info_args += '-DHAS_LIBFABRIC'
  info_headers += libfabric.partial_dependency(compile_args: true, includes: true)
endif

xylem_info = executable(
  'xylem-info',
  files('adapters.c', 'algorithms.c', 'gpudirect.c', 'host.c', 'ibverbs.c', 'limits.c', 'main.c', 'output.c'),
  files('job/as_json.c', 'job/as_text.c', 'job/asking.c', 'job/culprits.c', 'job/ranks.c', 'job/rows.c'),
  files('job/snapshot.c', 'job/sockets.c', '../common/json_writer.c'),
  files('providers.c', 'settings.c', 'transports.c', '../../transports/verbs/device_list.c'),
  c_args: info_args,
  include_directories: include_directories('../../transports/verbs'),
  dependencies: [internal_dep, info_headers],
  install: true,
)
