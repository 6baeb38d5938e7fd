"""Conventions of the code that neither ruff nor import-linter checks."""

import ast
import re
from collections import Counter

from tests.support.directories import REPOSITORY_ROOT
from tests.support.source_tree import PACKAGES

MAX_MODULES_PER_DIRECTORY = 15
MIN_VERB_SHARE = 0.9
# Add a verb here when a new function needs it.
VERBS = """
accept acquire adapt add adopt advance advise aggregate allocate allow analyze answer append apply
assert assign attach backup begin bind block build cache calibrate call can cancel change check
choose claim clamp classify clean clear clip close collect combine commit compare compile complete
compress compute configure confirm connect consume contains convert copy correct count create
deal decide decode decompress define delete derive describe detect diagnose discard disconnect
discover dispatch do download draw drop dump edit emit enable encode end enqueue ensure enter
escape estimate evaluate evict exclude exec execute exit expand expire explain explore export
extend extract fail fetch fill filter find finish fit flush format forward free generate get give
group grow handle has hash hide hold ignore import increment infer initialize inject insert inspect
install interpolate interrupt invalidate is iterate join keep kill launch learn limit link list
listen load locate lock log look lookup make map mark mask match matches measure merge migrate
modify mount move needs normalize notify observe open order pack parse pause ping plan plot poll
pop predict prepare print probe process propose prune publish purge push put query quote raise rank
read receive record recover redact reduce refresh register reject release reload remove rename
render repeat replace replay report request require reset resolve restart restore resume retry
return revert roll rollback round route run sample save scale scan schedule score search select
send serialize serve set share should show simulate skip sleep solve sort spawn split start step
stop store stream strip submit substitute sum summarize supervise switch sync take terminate test
track train translate trim truncate try tune undo unlock unpack update upload use uses validate
verify visit wait walk warn watch withdraw wrap write
"""


def list_python_files(*directories):
    return [path for name in directories for path in (REPOSITORY_ROOT / name).rglob("*.py")]


def list_imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            prefix = "." * node.level + (node.module or "")
            yield from (f"{prefix}.{alias.name}" for alias in node.names)


def list_function_names(path):
    """Yield the names of the functions in `path`, except properties and special methods."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            decorators = " ".join(map(ast.unparse, node.decorator_list))
            if not node.name.startswith("__") and not re.search(r"property|\.setter", decorators):
                yield node.name


def test_shared_test_code_is_imported_only_from_tests_support():
    violations = [
        f"{path.relative_to(REPOSITORY_ROOT)} imports {module}"
        for path in list_python_files("tests", "benchmarks")
        for module in list_imported_modules(path)
        if re.match(r"\.|conftest\b|support\b|test_|tests\b(?!\.support\b)", module)
    ]
    assert violations == []


def test_no_source_directory_has_too_many_modules():
    modules = [path for path in list_python_files(*PACKAGES) if path.name != "__init__.py"]
    module_counts = Counter(path.parent for path in modules)
    directory, module_count = module_counts.most_common(1)[0]
    assert module_count <= MAX_MODULES_PER_DIRECTORY, directory


def test_function_names_begin_with_a_verb():
    verbs = set(VERBS.split())
    names = [name for path in list_python_files(*PACKAGES) for name in list_function_names(path)]
    others = [name for name in names if name.lstrip("_").partition("_")[0] not in verbs]
    assert 1 - len(others) / len(names) > MIN_VERB_SHARE, sorted(others)
