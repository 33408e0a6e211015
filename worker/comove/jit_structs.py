"""Objects that kernels can keep state in: a kernel can set their fields, and so let their arrays grow.

They are Numba's `structref`s. A kernel uses one like any object, at the cost of a pointer. A subkernel may
read any field, and set those that hold numbers. From Python each access is a call that takes a few
microseconds, so read fields with `fields` and set them with `assign`.
"""

from collections import namedtuple
from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Self, cast, dataclass_transform

import numba
import numpy as np
from numba.core import cgutils, imputils
from numba.core.runtime import nrtdynmod
from numba.experimental import structref
from numba.extending import lower_getattr_generic, lower_setattr_generic, models, overload, register_model

from comove.arrays import AnyArray
from comove.jit import kernel

_DATA_IN_MEMINFO = 3  # the place of the pointer to a struct's fields


@dataclass_transform(kw_only_default=True)
class CompiledStruct(structref.StructRefProxy):  # type: ignore[misc]
    """Declare the fields as in a dataclass. Give each a value of the type that it will always have.

    A field may be another struct, but then making the outer one takes some 100 microseconds.
    """

    def __init_subclass__(cls) -> None:
        cls._Values = namedtuple("_Values", list(cls.__annotations__), module=cls.__module__)  # type: ignore[misc]
        cls._Values.__qualname__ = f"{cls.__qualname__}._Values"  # by which Numba's cache finds it again

    def __new__(cls, **values: Any) -> Self:
        return cast(Self, _new(cls._Values(**values)))

    def fields(self) -> Self:
        """The fields' present values, in a plain object. The arrays are shared, not copied."""
        return cast(Self, SimpleNamespace(**dict(zip(self._type.field_dict, _values_of(self), strict=True))))

    def assign(self, fields: Self) -> None:
        """Set every field, from an object that `fields` gave."""
        _assign(self, tuple(vars(fields).values()))

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            return getattr(self.fields(), name)


@structref.register
class _AnyStructType(numba.types.StructRef):  # type: ignore[misc]
    pass


class _StructType(_AnyStructType):
    """Numba reaches a field through its runtime, which subkernels lack. These structs do without it."""


register_model(_StructType)(models.StructRefModel)
structref.define_boxing(_StructType, CompiledStruct)


@lower_getattr_generic(_StructType)  # type: ignore[untyped-decorator]
def _get_field(context: Any, builder: Any, struct_type: Any, struct: Any, name: str) -> Any:
    value = getattr(_payload(context, builder, struct_type, struct), name)
    return imputils.impl_ret_borrowed(context, builder, struct_type.field_dict[name], value)


@lower_setattr_generic(_StructType)  # type: ignore[untyped-decorator]
def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (struct_type, value_type), (struct, value) = signature.args, arguments
    payload, field_type = _payload(context, builder, struct_type, struct), struct_type.field_dict[name]
    value = context.cast(builder, value, value_type, field_type)
    if context.data_model_manager[field_type].contains_nrt_meminfo():  # in a subkernel, this does not compile
        context.nrt.incref(builder, field_type, value)
        context.nrt.decref(builder, field_type, getattr(payload, name))
    setattr(payload, name, value)


def _payload(context: Any, builder: Any, struct_type: Any, struct: Any) -> Any:
    meminfo = context.make_helper(builder, struct_type, struct).meminfo
    header = builder.bitcast(meminfo, nrtdynmod._meminfo_struct_type.as_pointer())
    data = builder.load(cgutils.gep_inbounds(builder, header, 0, _DATA_IN_MEMINFO))
    payload_type = struct_type.get_data_type()
    pointer = builder.bitcast(data, context.get_value_type(payload_type).as_pointer())
    return context.make_helper(builder, payload_type, ref=pointer)


@kernel
def with_room(array: AnyArray, used: int, more: int) -> AnyArray:
    """`array` if it has room for `more` items after the first `used`, or else a longer copy of those."""
    if used + more <= len(array):
        return array
    longer = np.empty(used + max(more, used // 2), array.dtype)
    for i in range(used):
        longer[i] = array[i]
    return longer


@kernel
def _new(values: Any) -> Any:
    return _construct(values)


@kernel
def _values_of(struct: Any) -> Any:
    return _get_all(struct)


@kernel
def _assign(struct: Any, values: Any) -> None:
    _set_all(struct, values)


# Compiled code has no loop over fields, so these three are written out for each type of struct.
def _construct(values: Any) -> Any: ...
def _get_all(struct: Any) -> Any: ...
def _set_all(struct: Any, values: Any) -> None: ...


@overload(_construct)
def _constructor(values):  # type: ignore[no-untyped-def]
    struct_type = _StructType(list(zip(values.fields, values.types, strict=True)))

    def construct(values):  # type: ignore[no-untyped-def]
        struct = structref.new(struct_type)
        _set_all(struct, values)
        return struct

    return construct


@overload(_get_all)
def _getter(struct):  # type: ignore[no-untyped-def]
    return _function("struct", f"return {_all_fields(struct)}")


@overload(_set_all)
def _setter(struct, values):  # type: ignore[no-untyped-def]
    return _function("struct, values", f"{_all_fields(struct)} = values")


def _all_fields(struct_type: Any) -> str:
    return "".join(f"struct.{name}, " for name in struct_type.field_dict)


def _function(arguments: str, body: str) -> Callable[..., Any]:
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(f"def function({arguments}): {body}", namespace)
    return cast(Callable[..., Any], namespace["function"])
