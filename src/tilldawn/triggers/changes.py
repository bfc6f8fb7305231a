"""Partial updates of a trigger and of its card template."""

from typing import Any, Self

from pydantic import ModelWrapValidatorHandler, model_validator

from tilldawn.core.errors import Invalid
from tilldawn.core.fields import Model
from tilldawn.options.models import NewCard, Prompt, replaced_by


class PartialUpdate(Model):
    """Base of the requests in which only the given fields change, and null gives one its default back."""

    _cleared: set[str] = set()

    @model_validator(mode="wrap")
    @classmethod
    def _null_clears(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(given, dict):
            return validate(given)
        cleared = {name for name in cls.model_fields if given.get(name, ...) is None}
        changes = validate({name: value for name, value in given.items() if name not in cleared})
        changes._cleared = cleared
        return changes

    @property
    def changes(self) -> dict[str, Any]:
        """None for a field that goes back to its default."""
        return self.model_dump(exclude_unset=True) | dict.fromkeys(self._cleared)


class CardChanges(PartialUpdate, NewCard):
    """The fields of a trigger's card template to change."""

    prompt: Prompt = ""


def patched(fields: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in (fields | changes).items() if value is not None}


def patched_template(template: dict[str, Any], edit: CardChanges | None) -> dict[str, Any]:
    """The project stays, even if the repository changes: rights and history belong to it."""
    changes, project = edit.changes if edit else {}, template["project"]
    if changes.get("project") not in (None, project):
        raise Invalid("invalid", f"Its cards stay in the project {project}. For another, add a new one.")
    return patched(template, dict.fromkeys(replaced_by(changes)) | changes | {"project": project})
