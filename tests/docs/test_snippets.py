"""Builds the C blocks of the Markdown and man pages, and runs them as jobs in which no call may fail.

A block with `main` is a program. One with only an `#include` is compiled and not run. Any other is a
function's statements, with `xylem_comm *comm` in scope."""

import os
import re
from functools import partial

from harness import launch, run, run_tests
from pages import BUILD, FENCE, HEADER, MAN, MARKDOWN, SOURCE, prototypes, section

RANKS = "3"
SANITIZE = os.environ["SNIPPET_SANITIZE"]
COMPILER = [
    *os.environ["SNIPPET_CC"].split(),
    *("-std=c11", "-Wall", "-Wextra", "-Werror", f"-I{SOURCE}/include"),
    *([] if SANITIZE in ("", "none") else [f"-fsanitize={SANITIZE}"]),
]
CHECKED_CALLS = "".join(
    f'#define {name}(...) must("{name}", {name}(__VA_ARGS__))\n'
    for name, tokens in prototypes(HEADER).items()
    if tokens[0] == "xylem_status"
)
PROGRAM = """\
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xylem.h>

static xylem_status must(const char *call, xylem_status status)
{
    if (status != XYLEM_OK) {
        fprintf(stderr, "%%s failed: %%s\\n", call, xylem_last_error());
        exit(1);
    }
    return status;
}
%s
int main(void)
{
    xylem_comm *comm = NULL;
    %s
    {
%s
    }
    return xylem_comm_destroy(comm);
}
"""


def as_program(code):
    if "#include" in code:
        return code
    create = "" if "xylem_comm_create(" in code else "xylem_comm_create(NULL, &comm);"
    return PROGRAM % (CHECKED_CALLS, create, code)


def build_and_run(code):
    """The result of the first step that fails, or else of the last."""
    program = as_program(code)
    with open("block.c", "w") as file:
        file.write(program)
    if "int main(" not in program:
        return run(*COMPILER, "-fsyntax-only", "block.c")
    built = run(*COMPILER, "block.c", f"-L{BUILD}", "-Xlinker", f"-rpath={BUILD}", "-lxylem", "-o", "block")
    return built if built.returncode else launch("-n", RANKS, "--", "./block", env={"XYLEM_TIMEOUT": "60s"})


def check(code):
    result = build_and_run(code)
    assert result.returncode == 0, f"{code}\n{result.stderr}"


def blocks_of(page):
    if page.suffix == ".md":
        return [code for language, code in FENCE.findall(page.read_text()) if language == "c"]
    return re.findall(r"^\.EX\n(.*?)^\.EE", section(page, "EXAMPLES"), re.MULTILINE | re.DOTALL)


def test_a_block_that_ignores_a_failed_call_is_caught():
    result = build_and_run("xylem_barrier(NULL, NULL);")
    assert result.returncode == 1 and "xylem_barrier failed" in result.stderr, result


def test_the_readmes_program_prints_the_sum():
    result = build_and_run(blocks_of(SOURCE / "README.md")[0])
    assert sorted(result.stdout.splitlines()) == [f"rank {rank} has {RANKS}" for rank in range(int(RANKS))]


BLOCKS = {
    f"test_block_{number}_of_{page.relative_to(SOURCE)}": partial(check, code)
    for page in MARKDOWN + [page for page in MAN if page.suffix != ".1"]
    for number, code in enumerate(blocks_of(page), start=1)
}
run_tests({**globals(), **BLOCKS})
