subdir('run')
subdir('rig')
subdir('perf')
subdir('plan')
