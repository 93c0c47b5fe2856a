library_sources += files('reduce.c', 'scalar.c')
if host_machine.cpu_family() == 'x86_64'
  library_sources += files('avx2.c', 'avx512.c')
elif host_machine.cpu_family() == 'aarch64' and host_machine.endian() == 'little'
  library_sources += files('neon.c')
endif
