subdir('run')
subdir('rig')
subdir('perf')
