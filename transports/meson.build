subdir('shm')
subdir('verbs')
subdir('libfabric')
