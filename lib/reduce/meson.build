library_sources += files('reduce.c', 'scalar.c')
if host_machine.cpu_family() == 'x86_64'
  library_sources += files('avx2.c')
endif
