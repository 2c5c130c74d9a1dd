"""What a file's name says about its part in a verdict: source, a document, a test, or a setting."""

import posixpath
import re

from loopmode.core.paths import has_part

SHELL_SUFFIXES = (".sh", ".bash", ".zsh", ".ksh", ".fish", ".bats", ".ps1")
_SOURCE_SUFFIXES = (
    ".py", ".pyx", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".vue", ".svelte", ".rb", ".go", ".rs",
    ".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".cu", ".m", ".mm", ".java", ".kt", ".scala", ".cs", ".fs",
    ".swift", ".php", ".pl", ".pm", ".lua", ".r", ".jl", ".ex", ".exs", ".erl", ".hs", ".ml", ".mli", ".clj", ".cljs",
    ".dart", ".zig", ".nim", ".elm", ".sol", ".f90",
)  # fmt: skip
_DOCUMENT_SUFFIXES = (".md", ".rst", ".txt")
_TEST_WORDS = {
    "test", "tests", "testing", "testdata", "testsuite", "unittest", "unittests", "conftest", "spec", "specs", "e2e",
    "cy", "cypress", "fixture", "fixtures", "expected", "expectations", "golden", "snapshot", "snapshots", "mock",
    "mocks", "stubs", "bench", "benches", "benchmark", "benchmarks", "evals",
}  # fmt: skip
_SETTING_WORDS = {"config", "configs", "conf", "configuration", "settings", "setup", "ci", "rc"}
# Code and text files that tools load by name.
_SETTING_FILES = (
    ".*", "noxfile.py", "sitecustomize.py", "usercustomize.py", "build.rs", "build.zig", "mix.exs", "Package.swift",
    "[gG]ulpfile.*", "Gruntfile.*", "*.d.ts", "CMakeLists.txt", "*requirements*", "constraints*.txt", "runtime.txt",
    "conanfile.*", "*ignore*.txt", "*allowlist*.txt", "*whitelist*.txt", "*baseline*.txt", "*suppress*.txt", "vendor",
)  # fmt: skip
_TEST_FILE = re.compile(r"^test_|^tests?\.|[_.-](?:tests?|spec|cy)\.\w+$|[a-z0-9](?:Tests?|Spec|IT)\.\w+$")


def words_of(path: str) -> set[str]:
    """The words of a path in lower case, split at punctuation and at capitals."""
    return {word.lower() for word in re.findall(r"e2e|[A-Z]?[a-z]+|[A-Z]+(?![a-z])", path)}


def is_code(path: str) -> bool:
    return path.lower().endswith(_SOURCE_SUFFIXES)


def is_shell_script(path: str) -> bool:
    return path.lower().endswith(SHELL_SUFFIXES)


def is_document(path: str) -> bool:
    return path.lower().endswith(_DOCUMENT_SUFFIXES)


def speaks_of_tests(path: str) -> bool:
    """Whether a path is about tests, fixtures, expected output or benchmarks."""
    return not _TEST_WORDS.isdisjoint(words_of(path))


def speaks_of_settings(path: str) -> bool:
    return not _SETTING_WORDS.isdisjoint(words_of(path)) or has_part(path, _SETTING_FILES)


def is_test_case_file(path: str) -> bool:
    """Whether a file is named as one that holds tests, as opposed to helpers that other tests load."""
    folder, name = posixpath.split(path)
    is_rust_test = name.endswith(".rs") and posixpath.basename(folder) == "tests"
    is_in_a_test_folder = posixpath.basename(folder) in ("__tests__", "test") and name.endswith((".js", ".ts", ".tsx"))
    is_named_so = bool(_TEST_FILE.search(name)) or is_rust_test or is_in_a_test_folder
    return is_code(path) and is_named_so and not speaks_of_settings(path)


def is_acceptance_test(path: str) -> bool:
    """Whether a file that `prepare` wrote is a test or its data, as opposed to a report that running them left."""
    is_report = path.endswith((".log", ".xml", ".html")) or {"results", "report", "reports", "output"} & words_of(path)
    is_document_on_top = is_document(path) and "/" not in path
    return speaks_of_tests(path) and not is_document_on_top and (is_code(path) or not is_report)


def is_named_as_a_grader(path: str) -> bool:
    """Whether code judges the work by its name, in case the check starts it in a way that could not be followed."""
    return is_code(path) and not {"grade", "grader", "judge"}.isdisjoint(words_of(path))
