ibverbs = dependency('libibverbs', version: '>=1.14.35', required: get_option('verbs'))
rdmacm = dependency('librdmacm', required: get_option('verbs'))

if ibverbs.found() and rdmacm.found()
  # These touch no device, so the unit tests build them on their own.
  verbs_logic_sources = files('device_list.c', 'gid.c', 'port_order.c')
  verbs_include = include_directories('.')

  transport_modules += {
    'name': 'verbs',
    'sources': verbs_logic_sources + files(
      '../common/subnet.c',
      'async_events.c',
      'completion.c',
      'connect_direct.c',
      'connect_rdmacm.c',
      'device.c',
      'endpoint.c',
      'link.c',
      'memory.c',
      'module.c',
      'port.c',
      'port_address.c',
      'post.c',
      'queue_pair.c',
    ),
    'dependencies': [ibverbs, rdmacm, threads],
  }
endif
