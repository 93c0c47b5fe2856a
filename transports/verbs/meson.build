ibverbs = dependency('libibverbs', version: '>=1.14.35', required: get_option('verbs'))
rdmacm = dependency('librdmacm', required: get_option('verbs'))

if ibverbs.found() and rdmacm.found()
  if cc.has_member('struct ibv_port_attr', 'active_speed_ex', prefix: '#include <infiniband/verbs.h>', dependencies: ibverbs)
    ibverbs = declare_dependency(dependencies: ibverbs, compile_args: '-DHAS_ACTIVE_SPEED_EX')
  endif

  # These need no device, so the unit tests build them on their own.
  verbs_logic_sources = files('../common/subnet.c', 'device_list.c', 'gid.c', 'port_address.c', 'port_kind.c', 'port_order.c')
  verbs_include = include_directories('.')

  transport_modules += {
    'name': 'verbs',
    'sources': verbs_logic_sources + files(
      '../common/pinning.c',
      'async_events.c',
      'completion.c',
      'connect_direct.c',
      'connect_rdmacm.c',
      'device.c',
      'endpoint.c',
      'gpu_memory.c',
      'link.c',
      'loopback.c',
      'memory.c',
      'module.c',
      'port.c',
      'port_listing.c',
      'post.c',
      'queue_pair.c',
    ),
    'dependencies': [ibverbs, rdmacm, threads],
  }
endif
