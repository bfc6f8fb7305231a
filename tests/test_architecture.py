"""The source keeps the shape that docs/architecture.md describes, and its examples work."""

import ast
import graphlib
import re
import shutil
from collections import Counter
from pathlib import Path

import grimp

import tilldawn

SOURCE = Path(tilldawn.__file__).parent
MANUAL = (Path(__file__).parents[1] / "docs/architecture.md").read_text()
MODULES = [path for path in SOURCE.rglob("*.py") if "versions" not in path.parent.parts]


def test_no_modules_import_each_other_in_a_cycle():
    graph = grimp.build_graph("tilldawn", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(graph.modules)


def test_no_folder_has_more_than_15_modules():
    sizes = Counter(path.parent for path in MODULES if path.name != "__init__.py")
    assert {folder: size for folder, size in sizes.items() if size > 15} == {}


def test_each_public_class_has_its_own_name_and_a_docstring():
    nodes = (node for path in MODULES for node in ast.parse(path.read_text()).body)
    classes = [node for node in nodes if isinstance(node, ast.ClassDef) and not node.name.startswith("_")]
    assert [name for name, count in Counter(node.name for node in classes).items() if count > 1] == []
    assert [node.name for node in classes if not ast.get_docstring(node)] == []


def test_the_files_that_the_manual_names_exist():
    named = set(re.findall(r"`([\w/]+/\w+\.py)`", MANUAL)) - {"runner/steps/format.py"}
    assert len(named) > 10 and [name for name in named if not (SOURCE / name).exists()] == []


def test_a_new_option_and_a_new_step_need_only_what_the_manual_shows(new_server, repo, tmp_path):
    option, line = re.findall(r"```diff\n\+(.*\n)", MANUAL)
    [step] = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    copy = shutil.copytree(SOURCE, tmp_path / "changed/tilldawn")

    def insert(file, text, before):
        source = (copy / file).read_text()
        assert source.count(before) == 1
        (copy / file).write_text(source.replace(before, text + before))

    insert("options/declaration.py", option, before="    setup: str | None")
    (copy / "runner/steps/format.py").write_text(step)
    insert("board/runs/jobs.py", "from tilldawn.runner.steps.format import Format\n", before="def job_for")
    insert("board/runs/jobs.py", line, before="        Commit(")

    server = new_server(env={"PYTHONPATH": str(copy.parent)}).start()
    server.cli("add", "Shout", "--repo", repo, "--run", "echo hi > a", "--format", "tr a-z A-Z < a > b")
    assert "format" in [field["name"] for field in server.api.get("/api/board/choices")["options"]]
    card = server.settled(1)
    assert (card["format"], repo.show(card["branch"], "b")) == ("tr a-z A-Z < a > b", "HI")
