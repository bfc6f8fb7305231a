"""Events. Their kinds and fields are read from the source, and `events.toml` says what they mean."""

import ast
import re
import tomllib
from collections import defaultdict
from pathlib import Path

import tilldawn
from scripts.reference.markdown import codes, table
from tilldawn.notifications.outbox import REPORT
from tilldawn.triggers.issues.records import IssueTrigger
from tilldawn.triggers.schedules.records import OccurrenceResult, Schedule
from tilldawn.triggers.watches.records import Watch
from tilldawn.triggers.webhooks.records import Webhook

_EMITTERS = {"emit", "set_status", "_record_note", "save_and_emit"}
_TRIGGERS = {"issues": IssueTrigger, "schedules": Schedule, "watches": Watch, "webhooks": Webhook}
_KIND = re.compile(r"[a-z]+\.[a-z_]+")


def render() -> str:
    meanings = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    found = emitted()
    described = {f"{subject}.{action}" for subject, actions in meanings.items() for action in actions}
    if differing := described ^ found.keys():
        raise LookupError(f"The source and scripts/reference/events.toml differ in {sorted(differing)}.")
    rows = [
        (f"`{subject}.{action}`", meaning, codes(found[f"{subject}.{action}"]))
        for subject, actions in meanings.items()
        for action, meaning in actions.items()
    ]
    return table(["Kind", "When", "`data` includes"], rows)


def emitted() -> dict[str, list[str]]:
    found = defaultdict(set)
    for path in Path(tilldawn.__file__).parent.rglob("*.py"):
        for function in ast.walk(ast.parse(path.read_text())):
            if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
                continue
            assigned = {
                node.targets[0].id: node.value
                for node in ast.walk(function)
                if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
            }
            for call in ast.walk(function):
                if isinstance(call, ast.Call) and _name(call) in _EMITTERS:
                    for kind, fields in _kinds(call, assigned, path.parent.name).items():
                        found[kind] |= fields | _fields(call, assigned)
    return {kind: sorted(fields) for kind, fields in found.items()}


def _name(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _kinds(call: ast.Call, assigned: dict[str, ast.expr], package: str) -> dict[str, set[str]]:
    """Each with the fields that the called helper adds."""
    if _name(call) == "save_and_emit":
        triggers = [_TRIGGERS[package]] if package in _TRIGGERS else _TRIGGERS.values()
        return {f"{each.kind}.{call.args[1].value}": {each.kind, "name"} for each in triggers}
    if not call.args[(place := 0 if _name(call) == "emit" else 2) :]:
        return {}
    given = call.args[place]
    if (source := ast.unparse(given)) == "f'schedule.{result}'":
        return {f"schedule.{result}": set() for result in OccurrenceResult}
    if source == "REPORT":
        return {REPORT: set()}
    texts = [str(node.value) for node in ast.walk(assigned.get(source, given)) if type(node) is ast.Constant]
    return {
        kind: {"why"} if _name(call) == "set_status" else set() for kind in texts if _KIND.fullmatch(kind)
    }


def _fields(call: ast.Call, assigned: dict[str, ast.expr]) -> set[str]:
    spread = [assigned.get(ast.unparse(each.value), each.value) for each in call.keywords if not each.arg]
    keys = [key for each in spread if isinstance(each, ast.Dict) for key in each.keys]
    named = {key.value for key in keys if isinstance(key, ast.Constant)}
    return named | {each.arg for each in call.keywords if each.arg}
