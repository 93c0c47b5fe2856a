subdir('hostile')
if cuda_dep.found()
  subdir('cuda')
endif

libfabric_leaks = {'LSAN_OPTIONS': 'print_suppressions=0:suppressions=' + meson.current_source_dir() / 'libfabric.leaks'}

if get_option('b_sanitize') == 'thread' and host_machine.cpu_family() == 'x86_64'
  criterion = declare_dependency(dependencies: criterion, link_whole: static_library('tsan-arena', 'tsan_arena.c'))
endif

reference_dep = declare_dependency(
  link_with: static_library('reference', 'reference.c', include_directories: public_include),
  include_directories: ['.', public_include],
  dependencies: libm,
)

thread_job_dep = declare_dependency(
  link_whole: static_library('thread-job', 'lock_limit.c', 'thread_job.c', include_directories: public_include),
  include_directories: '.',
  dependencies: [criterion, threads, xylem_dep],
)

# Brings its own main; see spmd.h.
spmd_dep = declare_dependency(
  link_whole: static_library(
    'spmd',
    'buffer.c',
    'lock_limit.c',
    'spmd.c',
    include_directories: public_include,
    dependencies: criterion.partial_dependency(compile_args: true),
  ),
  dependencies: [criterion, reference_dep, xylem_dep],
)

# Adds cases, which share a process and its communicators; see cases.h.
cases_dep = declare_dependency(sources: files('cases.c'), dependencies: spmd_dep)

test(
  'failures-are-seen',
  find_program('failures-are-seen'),
  args: [
    xylem_run,
    executable('misbehaving', 'misbehaving.c', dependencies: spmd_dep),
    files('../../tools/devlib/tally.py'),
  ],
  protocol: 'tap',
  suite: 'host',
)
