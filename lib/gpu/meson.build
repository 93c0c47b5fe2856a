# Only the driver's header is needed. It is looked for in -Dcuda-include, in a toolkit, and among Python's packages.
cuda_dep = dependency('', required: false)
if get_option('cuda').allowed()
  cuda_folders = [get_option('cuda-include')]
  if cuda_folders == ['']
    cuda_python = import('python').find_installation(required: false)
    cuda_folders = cuda_python.found() ? run_command(cuda_python, files('find_header.py'), check: true).stdout().split('\n') : []
    cuda_folders += ['/usr/local/cuda/include', '/usr/include']
  endif
  foreach folder : cuda_folders
    if not cuda_dep.found() and import('fs').is_file(folder / 'cuda.h')
      cuda_args = folder == '/usr/include' ? [] : ['-isystem', folder]
      if cc.has_header_symbol('cuda.h', 'cuCtxGetId', args: cuda_args)
        cuda_dep = declare_dependency(compile_args: cuda_args)
      endif
    endif
  endforeach
  get_option('cuda').require(
    cuda_dep.found(),
    error_message: 'found no cuda.h of CUDA 12 or later; `pip install nvidia-cuda-runtime`, or name its folder in -Dcuda-include',
  )
endif
summary('CUDA', cuda_dep.found(), bool_yn: true)

library_sources += cuda_dep.found() ? files('copies.c', 'driver.c', 'staging.c', 'start.c', 'waits.c') : files('absent.c')
