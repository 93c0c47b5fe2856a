subdir('hostile')
