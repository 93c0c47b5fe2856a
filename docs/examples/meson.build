elastic_train = executable('elastic-train', 'elastic-train.c', dependencies: xylem_dep)

test(
  'example-elastic-train',
  find_program('check-elastic-train'),
  args: [xylem_run, elastic_train],
  env: {'XYLEM_TIMEOUT': '20s'},
  depends: all_modules,
  protocol: 'tap',
  suite: 'host',
  timeout: 120,
)
