"""The base class of validated settings. An unknown key raises an error that suggests the closest known key."""

from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator

from toyssd.errors import InputError

UserPath = Annotated[Path, AfterValidator(Path.expanduser)]


def suggest_closest_match(word: str, known: list[str]) -> str:
    """Return a hint that names the item of `known` closest to `word`, or else lists all of them.

    >>> suggest_closest_match("epoch", ["epochs", "seed"])
    'Did you mean `epochs`?'
    """
    matches = get_close_matches(word.lower().replace("-", "_"), known, n=1)
    return f"Did you mean `{matches[0]}`?" if matches else f"The choices are: {', '.join(known)}"


class Settings(BaseModel):
    """A validated group of settings."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key `{key}`. {suggest_closest_match(str(key), list(cls.model_fields))}")
        return values

    @classmethod
    def parse(cls, values: Any, origin: object) -> Self:
        """Validate `values`, or raise an InputError that names `origin` and the key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            messages_by_key: dict[str, list[str]] = {}
            for detail in error.errors():
                # The branches of a union add their type's name to the location.
                parts = filter(str.isidentifier, map(str, detail["loc"]))
                key = ".".join(part for part in parts if part not in ("int", "str", "bool", "float"))
                input_text = "" if detail["type"] == "value_error" else f", not {detail['input']!r:.60}"
                messages_by_key.setdefault(key, []).append(detail["msg"].removeprefix("Value error, ") + input_text)
            lines = [
                f"{key + ': ' if key else ''}{'; or '.join(messages)}" for key, messages in messages_by_key.items()
            ]
            raise InputError(f"{origin}: " + "\n".join(lines[:10])) from None
