# The default on one host is built in: it needs no other library, and start-up loads nothing.
if not get_option('shm').disabled()
  library_sources += files('shm.c', 'unix_socket.c')
  library_args += '-DXYLEM_HAS_SHM'
endif
