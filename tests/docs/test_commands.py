"""What the five command lines have in common."""

import os
import re

from harness import run, run_tests
from pages import COMMANDS, FENCE, MAN, MARKDOWN, section

USAGE_ERROR = 2


def test_help_has_usage_examples_and_exit_statuses():
    for name, program in COMMANDS.items():
        result = run(program, "--help")
        assert (result.returncode, result.stderr) == (0, ""), result
        layout = rf"Usage: {name} .*\nExamples:\n.*{name}.*\n\nExit status: .*2\sfor\sbad\susage.*"
        assert re.fullmatch(layout, result.stdout, re.DOTALL), result
        assert run(program, "-h").stdout == result.stdout


def test_version_is_the_projects():
    for name, program in COMMANDS.items():
        for flag in ("--version", "-V"):
            result = run(program, flag)
            assert (result.returncode, result.stdout) == (0, f"{name} {os.environ['PROJECT_VERSION']}\n"), (
                result
            )


def test_an_unknown_option_is_named_in_one_line():
    for name, program in COMMANDS.items():
        for flag in ("--wrong", "-Z"):
            result = run(program, flag)
            assert (result.returncode, result.stdout) == (USAGE_ERROR, ""), result
            assert result.stderr == f"{name}: unknown option '{flag}'; see --help\n", result


def test_an_abbreviated_option_is_refused_since_a_later_option_could_share_its_start():
    with_values = {
        "xylem-run": "--rank",
        "xylem-perf": "--minbyte",
        "xylem-plan": "--byte",
        "xylem-rig": "--time",
        "xylem-info": "--setting",
    }
    for name, program in COMMANDS.items():
        for words in (["--vers"], [with_values[name], "2"], [f"{with_values[name]}=2"]):
            result = run(program, *words)
            assert (result.returncode, result.stdout) == (USAGE_ERROR, ""), result
            assert result.stderr.startswith(f"{name}: unknown option '{words[0]}'"), result


def test_the_manuals_command_lines_use_options_that_exist():
    helps = {name: run(program, "--help").stdout for name, program in COMMANDS.items()}
    examples = [code for page in MARKDOWN for _, code in FENCE.findall(page.read_text())]
    examples += [section(page, "EXAMPLES") for page in MAN]
    examples += [text.partition("Examples:")[2] for text in helps.values()]
    checked = 0
    for name, text in helps.items():
        options = set(re.findall(r"--?\w[\w-]*", text.partition("Examples:")[0]))
        for line in re.findall(rf"(?<!/){name}( .*)", "\n".join(examples).replace("\\\n", ""), re.MULTILINE):
            own_words = re.split(r" -- |[|#]", re.sub(r"'[^']*'?", "", line))[0]
            for flag in re.findall(r"(?<= )--?[A-Za-z][\w-]*", own_words):
                assert flag in options, f"{name}{line}"
                checked += 1
    assert checked


run_tests(globals())
