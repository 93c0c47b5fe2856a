project(
  'xylem',
  'c',
  version: '1.1.0',
  meson_version: '>=0.61',
  # On a Debian without dpkg-dev, Meson's own libdir is lib64, where neither the loader nor pkg-config looks.
  default_options: ['c_std=c11', 'buildtype=debugoptimized', 'warning_level=2', 'libdir=lib'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  cc.get_supported_arguments('-Wshadow', '-Wvla', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2'),
  language: 'c',
)

# A parent project or a wheel wants the library and its transports, and the rest only if it asks.
embedded = meson.is_subproject() or get_option('torch')
criterion = dependency('criterion', required: get_option('tests').disable_auto_if(embedded))
with_tools = get_option('tools').disable_auto_if(embedded and not criterion.found()).allowed()
with_headers = with_tools or not embedded
if criterion.found() and not with_tools
  error('The tests run the commands: leave out -Dtools=disabled, or add -Dtests=disabled')
endif

public_include = include_directories('include')
threads = dependency('threads')
libdl = cc.find_library('dl', required: false)
libm = cc.find_library('m', required: false)

# Each transport adds {'name', 'sources', 'dependencies'} here, or its sources to the library's own.
transport_modules = []
subdir('lib')
subdir('transports')

# A small call crosses every layer, and inlining across files saves a third of its instructions. The objects also
# hold plain code, so that tools and tests link quickly.
whole_library = []
if cc.get_id() == 'gcc' and get_option('optimization') in ['2', '3'] and not get_option('b_lto')
  whole_library = ['-flto=auto', '-ffat-lto-objects']
endif

# The kernels are called through a table and are slow to compile, so they stay out of that.
kernel_library = static_library(
  'xylem-kernels',
  kernel_sources,
  c_args: library_args,
  include_directories: [public_include, internal_include],
  pic: true,
)

# The targets stand here so that the modules land beside the library, in the build folder as when installed.
internal_library = static_library(
  'xylem-internal',
  library_sources,
  c_args: library_args + whole_library,
  link_whole: kernel_library,
  include_directories: [public_include, internal_include],
  dependencies: [threads, libdl, libm, cuda_dep],
  pic: true,
)
internal_dep = declare_dependency(
  link_with: internal_library,
  link_args: whole_library == [] ? [] : '-fno-lto',
  include_directories: [public_include, internal_include],
  dependencies: [threads, libdl, libm],
)

# Threads, exit handlers and the callbacks of vendors' libraries outlast a dlclose, so the code has to stay.
never_unloaded = ['-Wl,-z,nodelete']

# A wheel holds no symbolic links, so there the file itself bears the name that the loader asks for.
library_version = get_option('torch') ? meson.project_version().split('.')[0] : meson.project_version()
libxylem = shared_library(
  'xylem',
  link_whole: internal_library,
  link_args: whole_library + never_unloaded + ['-Wl,--version-script=' + meson.current_source_dir() / 'lib/xylem.map'],
  link_depends: 'lib/xylem.map',
  dependencies: [threads, libdl, libm],
  version: library_version,
  install: true,
)
xylem_dep = declare_dependency(link_with: libxylem, include_directories: public_include)
meson.override_dependency('xylem', xylem_dep)

modules = {}
foreach transport : transport_modules
  modules += {
    transport['name']: shared_module(
      'xylem-' + transport['name'],
      transport['sources'],
      dependencies: transport['dependencies'],
      include_directories: public_include,
      gnu_symbol_visibility: 'hidden',
      link_args: never_unloaded,
      install: true,
      # Any spelling but the default's, which a wheel takes for a Python extension and files apart from the library.
      install_dir: get_option('libdir') / '.',
    ),
  }
endforeach
transport_names = (get_option('shm').disabled() ? [] : ['shm']) + modules.keys()
summary('transports', transport_names, list_sep: ', ')

if with_headers
  install_headers('include/xylem.h')
  install_headers('include/xylem/transport.h', subdir: 'xylem')
  import('pkgconfig').generate(libxylem, description: 'Collectives over RDMA, libfabric and shared memory')
endif

subdir('lib/adapters')

if with_tools
  # It too must lie beside the modules.
  nccl_plugin = shared_module(
    'nccl-net-xylem',
    nccl_sources,
    dependencies: internal_dep,
    link_args: never_unloaded + ['-Wl,--version-script=' + nccl_symbols],
    link_depends: nccl_symbols,
    install: true,
  )
  subdir('tools')
endif

subdir('docs/man')

if criterion.found()
  subdir('tests')
  subdir('docs/examples')
endif
