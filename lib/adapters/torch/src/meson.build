torch_sources = files('module.cpp')
