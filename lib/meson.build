internal_include = include_directories('.')
library_args = ['-DXYLEM_VERSION="@0@"'.format(meson.project_version()), '-fno-semantic-interposition']

library_sources = files('api/version.c')
subdir('reduce')
