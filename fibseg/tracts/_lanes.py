"""Sixteen floats as one value in numba kernels, so that arithmetic fills the vector lanes.

numba's own vectoriser leaves short inner loops scalar. LLVM splits this type to fit any processor.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

intrinsic: Any = extending.intrinsic  # its own hints count the typing context as an argument

WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(32), WIDTH)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("fibseg_lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """Read the lanes from a flat float32 array. Bounds are not checked."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _LANES(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _LANES), build


@intrinsic
def filled(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _BITS(None))

    return _LANES(types.float32), build


def _choice(name: str) -> Any:
    """Floats that are not negative sort as their bits do, and integers compare faster."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_BITS, [_BITS, _BITS])
        choose = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}i32")
        bits = [builder.bitcast(argument, _BITS) for argument in arguments]
        return builder.bitcast(builder.call(choose, bits), _VECTOR)

    return intrinsic(lambda _, a, b: (_LANES(_LANES, _LANES), build))


lesser, greater = _choice("smin"), _choice("smax")


@intrinsic
def root(_: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        sqrt = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f32")
        return builder.call(sqrt, arguments)

    return _LANES(_LANES), build


def _define(python_operator: Any, instruction: str) -> None:
    @type_callable(python_operator)
    def typer(_: Any) -> Any:
        return lambda a, b: _LANES if a == b == _LANES else None

    @lower_builtin(python_operator, _LanesType, _LanesType)
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=("contract",))


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
