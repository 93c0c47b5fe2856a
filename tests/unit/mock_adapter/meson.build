if 'verbs' not in modules
  subdir_done()
endif

# The mock's definitions come before those of the real libraries, which are left to give names and texts.
mock_wraps = []
foreach name : ['clock_gettime', 'timerfd_create', 'timerfd_settime', 'opendir', 'getifaddrs', 'freeifaddrs']
  mock_wraps += '-Wl,--wrap=' + name
endforeach

test(
  'mock-adapter',
  executable(
    'test-mock-adapter',
    files('host.c', 'ibverbs.c', 'rdmacm.c', 'subject.c'),
    files('breaking_test.c', 'connecting_test.c', 'opening_test.c'),
    objects: modules['verbs'].extract_all_objects(recursive: false),
    include_directories: [public_include, verbs_include],
    dependencies: [criterion, ibverbs, rdmacm, threads],
    link_args: mock_wraps,
  ),
  protocol: 'tap',
  args: ['--tap'],
  suite: 'unit',
)
