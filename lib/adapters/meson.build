subdir('nccl')
if get_option('torch')
  subdir('torch')
endif
