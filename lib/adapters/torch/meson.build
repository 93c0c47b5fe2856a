# The Python package xylem_torch, built against the PyTorch of the Python that runs the build.
add_languages('cpp', native: false)
python = import('python').find_installation(pure: false)

probe = run_command(python, files('xylem_torch/_pytorch.py'), check: false)
if probe.returncode() != 0
  error('@0@ cannot build the backend: @1@'.format(python.full_path(), probe.stderr().strip()))
endif
# Counted from the end, since `import torch` may print.
answers = probe.stdout().strip().split('\n')
torch_include = answers[-4]
torch_lib = answers[-3]
torch_cxx11_abi = answers[-2]
torch_identity = answers[-1]
summary('PyTorch', torch_identity)

# No run path leads to these libraries: `import torch` has loaded them, wherever it is installed by then.
torch_link_args = ['-L' + torch_lib, '-lc10', '-ltorch_cpu', '-ltorch_python']
torch_headers = declare_dependency(
  compile_args: [
    '-isystem' + torch_include,
    '-isystem' + torch_include / 'torch/csrc/api/include',
    '-D_GLIBCXX_USE_CXX11_ABI=' + torch_cxx11_abi,
  ],
)

subdir('src')
torch_options = ['cpp_std=c++20']
# PyTorch's headers take far longer to compile than these sources, so they are read once, for all of them. A build
# with no optimisation is for editing, and compiles file by file.
if get_option('optimization') != '0'
  torch_options += ['unity=on', 'unity_size=@0@'.format(torch_sources.length())]
endif
python.extension_module(
  '_backend',
  torch_sources,
  dependencies: [xylem_dep, torch_headers, threads, python.dependency(include_type: 'system')],
  link_args: torch_link_args,
  override_options: torch_options,
  gnu_symbol_visibility: 'inlineshidden',
  subdir: 'xylem_torch',
  install: true,
)

torch_build_record = configure_file(
  input: 'build.json.in',
  output: 'build.json',
  configuration: {
    'version': meson.project_version(),
    'pytorch': torch_identity,
    'transports': ' '.join(transport_names),
  },
)
python.install_sources(
  files(
    'xylem_torch/__init__.py',
    'xylem_torch/__main__.py',
    'xylem_torch/_groups.py',
    'xylem_torch/_loading.py',
    'xylem_torch/_pytorch.py',
  ),
  torch_build_record,
  subdir: 'xylem_torch',
)
