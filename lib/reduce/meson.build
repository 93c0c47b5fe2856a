library_sources += files('reduce.c')

kernel_sources = files('scalar.c')
if host_machine.cpu_family() == 'x86_64'
  kernel_sources += files('avx2.c', 'avx512.c')
elif host_machine.cpu_family() == 'aarch64' and host_machine.endian() == 'little'
  kernel_sources += files('neon.c')
endif
