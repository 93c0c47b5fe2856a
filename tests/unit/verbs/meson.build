if 'verbs' not in modules
  subdir_done()
endif

verbs_logic_test = executable(
  'verbs-logic-test',
  'device_list_test.c',
  'gid_test.c',
  'partition_test.c',
  'port_order_test.c',
  verbs_logic_sources,
  include_directories: [public_include, verbs_include],
  dependencies: [criterion, ibverbs, rdmacm],
)
test('verbs-logic', verbs_logic_test, protocol: 'tap', args: ['--tap'], suite: 'unit')

# One program holds the common contract too, so that one boot serves both.
verbs_device_test = executable(
  'verbs-device-test',
  'device_test.c',
  '../transport/contract.c',
  '../transport/pair.c',
  verbs_logic_sources,
  include_directories: [public_include, verbs_include],
  dependencies: [criterion, libdl, ibverbs, rdmacm],
  export_dynamic: true,
)

verbs_cases = {
  'rdmacm': [],
  # The port keeps only its link-local GID, so links must connect directly.
  'no-ip-address': ['--setup', 'ip address flush dev eth0 scope global'],
}
foreach name, rig_args : verbs_cases
  test(
    'verbs-' + name,
    find_program('../../support/in-rig'),
    args: [xylem_rig, one_processor, quick_starts, '--env', 'TRANSPORT_MODULE=' + modules['verbs'].full_path()]
    + [rig_args, '--', verbs_device_test, '--tap', '--jobs=1'],
    depends: modules['verbs'],
    protocol: 'tap',
    suite: 'rig',
    priority: early,
    timeout: 300,
  )
endforeach
