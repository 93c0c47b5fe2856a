docs_python = find_program('python3')
docs_environment = {
  'PYTHONPATH': meson.project_source_root() / 'tests/unit/launchers',
  'PYTHONDONTWRITEBYTECODE': '1',
  'PROJECT_VERSION': meson.project_version(),
  'SNIPPET_CC': ' '.join(cc.cmd_array()),
  'SNIPPET_SANITIZE': get_option('b_sanitize'),
}

# Only the C blocks have anything more to show under a sanitizer.
docs_tests = get_option('b_sanitize') == 'none' ? ['commands', 'links', 'man'] : []
if not get_option('shm').disabled()
  docs_tests += 'snippets'
endif
foreach name : docs_tests
  test(
    'docs-' + name,
    docs_python,
    args: [files('test_@0@.py'.format(name)), xylem_run],
    env: docs_environment,
    depends: [libxylem, xylem_info, xylem_perf, xylem_plan, xylem_rig],
    protocol: 'tap',
    suite: 'docs',
    timeout: 200,
  )
endforeach
