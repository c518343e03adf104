"""`Lanes`: 32 floats that compiled code adds, multiplies and compares at once, with the processor's vector units.

A predictor holds one candidate action in each lane, so that `share = weights / total` scores them all. Numba has
no such type, and its loops over so few elements spend longer starting than working. LLVM splits each operation
to fit whatever registers the machine has.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 32
Lanes: TypeAlias = Any

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(ir.IntType(32), WIDTH)
_KEYS = ir.VectorType(ir.IntType(64), WIDTH)
_FAST = ("reassoc", "contract", "arcp", "nsz", "nnan")


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _spread(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _llvm(builder: Any, name: str, returns: Any, *values: Any) -> Any:
    signature = ir.FunctionType(returns, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, values, fastmath=_FAST)


def _emit(emit: Callable[..., Any], returns: Any, *kinds: Any) -> Any:
    """An operation on lanes, in the form that Numba wants. A number among its arguments fills every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [
            value if kind == _LANES else _spread(builder, context.cast(builder, value, kind, types.float32), _FLOATS)
            for value, kind in zip(arguments, signature.args, strict=True)
        ]
        return emit(builder, *values)

    return returns(*kinds), generate


def _unary(emit: Callable[..., Any], returns: Any = _LANES) -> Callable[[Lanes], Any]:
    return intrinsic(lambda typing, a: _emit(emit, returns, a))  # type: ignore[no-any-return]


def _binary(emit: Callable[..., Any], returns: Any = _LANES) -> Callable[[Lanes, Lanes], Any]:
    return intrinsic(lambda typing, a, b: _emit(emit, returns, a, b))  # type: ignore[no-any-return]


def _define_operator(symbols: tuple[Any, ...], emit: Callable[..., Any]) -> None:
    operation = _binary(emit)
    for symbol in symbols:
        overload(symbol, inline="always")(lambda a, b: (lambda a, b: operation(a, b)) if _LANES in (a, b) else None)


def _ones_where(builder: Any, condition: Any) -> Any:
    return builder.select(condition, _FLOATS([1.0] * WIDTH), _FLOATS(None))


def _nonzero(builder: Any, a: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_unordered("!=", a, _FLOATS(None)), ir.IntType(WIDTH))
    return builder.zext(bits, ir.IntType(64))


def _first_equal(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("==", a, b), ir.IntType(WIDTH))
    return builder.zext(builder.cttz(bits, ir.IntType(1)(0)), ir.IntType(64))


_define_operator((operator.add, operator.iadd), lambda builder, a, b: builder.fadd(a, b, flags=_FAST))
_define_operator((operator.sub, operator.isub), lambda builder, a, b: builder.fsub(a, b, flags=_FAST))
_define_operator((operator.mul, operator.imul), lambda builder, a, b: builder.fmul(a, b, flags=_FAST))
_define_operator((operator.truediv,), lambda builder, a, b: builder.fdiv(a, b, flags=_FAST))

fill = _unary(lambda builder, a: a)
sqrt = _unary(lambda builder, a: _llvm(builder, "sqrt", _FLOATS, a))
floor = _unary(lambda builder, a: _llvm(builder, "floor", _FLOATS, a))
total = _unary(lambda builder, a: _llvm(builder, "vector.reduce.fadd", a.type.element, a.type.element(0), a), types.f4)
largest = _unary(lambda builder, a: _llvm(builder, "vector.reduce.fmax", a.type.element, a), types.f4)
maximum = _binary(lambda builder, a, b: _llvm(builder, "maxnum", _FLOATS, a, b))
minimum = _binary(lambda builder, a, b: _llvm(builder, "minnum", _FLOATS, a, b))
exceeds = _binary(lambda builder, a, b: _ones_where(builder, builder.fcmp_ordered(">", a, b)))
"""1 in the lanes where the first is greater, else 0."""
first_equal = _binary(_first_equal, types.int64)
"""The first lane in which the two are equal, or `WIDTH`."""
nonzero = _unary(_nonzero, types.int64)
"""A bit for each lane that is not 0."""
bits_as_number = _unary(lambda builder, a: builder.sitofp(builder.bitcast(a, _INTS), _FLOATS))
number_as_bits = _unary(lambda builder, a: builder.bitcast(builder.fptosi(a, _INTS), _FLOATS))


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(typing: Any, bits: Any) -> Any:
    """`lowest_bit(bits)`: the number of the first bit that is set."""
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.cttz(arguments[0], ir.IntType(1)(0))


def _address(context: Any, builder: Any, kind: Any, array: Any, vector: Any, row: Any) -> Any:
    """The address of a row, which is checked where Numba checks its own indices."""
    held = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, row, builder.sdiv(held.nitems, held.nitems.type(WIDTH)))
    return builder.gep(builder.bitcast(held.data, vector.as_pointer()), [row])


def _holds(kind: Any, dtype: Any) -> bool:
    return isinstance(kind, types.Array) and kind.dtype == dtype and kind.layout == "C"


@intrinsic  # type: ignore[untyped-decorator]
def load(typing: Any, array: Any, row: Any) -> Any:
    """`load(array, row)`: a row of a float32 array that is `WIDTH` wide."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments[0], _FLOATS, arguments[1]), align=4)

    return (_LANES(array, types.int64), generate) if _holds(array, types.float32) else None


@intrinsic  # type: ignore[untyped-decorator]
def store(typing: Any, array: Any, row: Any, lanes: Any) -> Any:
    """`store(array, row, lanes)`: the reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, array, arguments[0], _FLOATS, arguments[1]), align=4)

    return (types.void(array, types.int64, _LANES), generate) if _holds(array, types.float32) else None


@intrinsic  # type: ignore[untyped-decorator]
def matches(typing: Any, keys: Any, key: Any) -> Any:
    """`matches(keys, key)`: 1 in the lanes where an int64 array of `WIDTH` keys holds the key, else 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        held = builder.load(_address(context, builder, keys, arguments[0], _KEYS, ir.IntType(64)(0)), align=8)
        return _ones_where(builder, builder.icmp_signed("==", held, _spread(builder, arguments[1], _KEYS)))

    return (_LANES(keys, types.int64), generate) if _holds(keys, types.int64) else None
