simulated = [
  'net_listen', 'net_listen_within', 'net_connect', 'net_connect_error', 'net_accept', 'net_local_address',
  'net_send', 'net_receive', 'net_hang_up', 'descriptor_close', 'poll', '__poll_chk',
  'host_describe', 'interfaces_list_others', 'transport_load', 'route_open', 'route_release',
  'mesh_create', 'mesh_start', 'mesh_send', 'mesh_await_dials', 'census_open', 'crossings_run',
]
start_up_growth = executable(
  'test-start-up',
  files('growth_test.c', 'hosts.c', 'network.c'),
  link_args: '-Wl,--wrap=' + ',--wrap='.join(simulated),
  dependencies: [internal_dep, criterion],
)
test('start-up-growth', start_up_growth, protocol: 'tap', args: ['--tap'], suite: 'unit', timeout: 120)
