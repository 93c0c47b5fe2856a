# A test that runs alone waits for all before it to end, so those that share the machine are kept together.
early = 1
late = -1

# For a guest that shares the machine and runs one process at a time: two processors would wait for each other.
one_processor = ['--cpus', '1']

# For a guest that starts many programs: the emulator translates each anew at a new address, and libfabric reads the
# kernel's symbols as it loads. The conformance suite goes without, so that its ranks' addresses differ.
quick_starts = ['--setup', 'echo 0 >/proc/sys/kernel/randomize_va_space; mount --bind /dev/null /proc/kallsyms']

subdir('support')
subdir('unit')
subdir('conformance')
subdir('faults')
# Its jobs are made of the fault tests' scripted ranks.
subdir('unit/mock_adapter')
subdir('gpu')
subdir('process')
subdir('counts')
subdir('growth')
subdir('launchers')
subdir('fuzz')
subdir('nccl')
subdir('release')
subdir('docs')
