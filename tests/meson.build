# A test that runs alone waits for all before it to end, so those that share the machine are kept together.
early = 1
late = -1

# For a guest that shares the machine and runs one process at a time: two processors would wait for each other.
one_processor = ['--cpus', '1']

subdir('support')
subdir('unit')
subdir('conformance')
subdir('faults')
subdir('counts')
subdir('launchers')
subdir('fuzz')
subdir('nccl')
subdir('release')
subdir('docs')
