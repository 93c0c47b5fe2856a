# Each page of section 3, with the other calls that it describes.
api_pages = {
  'xylem_allgather': ['xylem_alltoall', 'xylem_broadcast', 'xylem_gather', 'xylem_scatter'],
  'xylem_allgatherv': ['xylem_alltoallv', 'xylem_gatherv', 'xylem_reduce_scatterv', 'xylem_scatterv'],
  'xylem_allreduce': ['xylem_reduce', 'xylem_reduce_scatter'],
  'xylem_barrier': [],
  'xylem_comm_create': [
    'xylem_comm_abort',
    'xylem_comm_destroy',
    'xylem_comm_rank',
    'xylem_comm_set_timeout',
    'xylem_comm_size',
    'xylem_comm_status',
  ],
  'xylem_comm_grow': ['xylem_comm_join'],
  'xylem_comm_shrink': ['xylem_comm_lost_ranks', 'xylem_comm_previous_rank'],
  'xylem_comm_split': ['xylem_comm_subgroup'],
  'xylem_comm_stats': [],
  'xylem_comm_view': ['xylem_stream_wait'],
  'xylem_config_create': ['xylem_config_destroy', 'xylem_config_set'],
  'xylem_config_set_store': [],
  'xylem_last_error': ['xylem_status_name'],
  'xylem_log_to': [],
  'xylem_mem_alloc': ['xylem_mem_deregister', 'xylem_mem_free', 'xylem_mem_register'],
  'xylem_send': ['xylem_recv', 'xylem_recv_any'],
  'xylem_version': [],
  'xylem_wait': ['xylem_notify', 'xylem_test'],
}

man_pages = files('xylem.7')
if with_tools
  man_pages += files('xylem-info.1', 'xylem-perf.1', 'xylem-plan.1', 'xylem-rig.1', 'xylem-run.1')
endif
foreach page, others : api_pages
  man_pages += files(page + '.3')
  foreach name : others
    man_pages += configure_file(input: 'link.in', output: name + '.3', configuration: {'PAGE': page})
  endforeach
endforeach

if with_headers
  install_man(man_pages)
endif
