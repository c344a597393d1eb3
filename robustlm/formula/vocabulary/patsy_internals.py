"""The only code that relies on what patsy does not publish. tests/formula/test_patsy_internals.py pins it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from robustlm.formula.vocabulary.functions import categorical
from robustlm.formula.vocabulary.operators import Operand

_STATEFUL = "__patsy_stateful_transform__"  # where patsy.stateful_transform leaves the user's class


def unboxed(result: Operand) -> Operand:
    """What patsy.C gives, inside a function of the user's, as our own factor."""
    if type(result).__name__ == "_CategoricalBox":
        return categorical(result.data, result.contrast, result.levels)
    return result


def is_stateful(function: object) -> bool:
    return hasattr(function, _STATEFUL)


@dataclass(frozen=True)
class UsersTransform:
    """The attributes of a class that the user gave to patsy.stateful_transform, after training."""

    attributes: Mapping[str, object]

    @staticmethod
    def learn(function: object, args: Sequence[Operand], options: Mapping[str, Operand]) -> UsersTransform:
        transform = getattr(function, _STATEFUL)()
        transform.memorize_chunk(*args, **options)
        transform.memorize_finish()
        return UsersTransform(dict(vars(transform)))

    def call(self, function: object, args: Sequence[Operand], options: Mapping[str, Operand]) -> Operand:
        transform = getattr(function, _STATEFUL)()
        vars(transform).update(self.attributes)
        return transform.transform(*args, **options)
