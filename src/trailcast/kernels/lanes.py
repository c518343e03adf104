"""`Lanes`: a short vector of float32 that compiled code treats as one value, with the usual arithmetic operators.

On so few numbers, a Numba loop spends longer on set-up than on the work. LLVM maps a vector to the SIMD registers the
machine has. Each model chooses its own width with `operations_for`, and the other operations take any.

>>> import numpy as np
>>> from numba import njit
>>> fill, load, matches = operations_for(4)
>>> njit(lambda rows: total(maximum(load(rows, 0), 2) * load(rows, 1)))(np.arange(8, dtype=np.float32))
51.0
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

Lanes: TypeAlias = Any

_FAST = ("reassoc", "contract", "arcp", "nsz", "nnan")
_INLINED = {"forceinline": True, "_nrt": False}
"""Leave inlining to LLVM. After Numba's own, a pass mistakes a write such as `a.b.c[0] = 1` for dead code."""
_FLOAT, _INT32, _INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width, self.vector = width, ir.VectorType(_FLOAT, width)
        super().__init__(name=f"Lanes{width}")


register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def operations_for(width: int) -> tuple[Any, Any, Any]:
    """The three operations that make lanes of this width.

    - `fill(number)` puts the number in every lane.
    - `load(array, row)` reads a row of a float32 array that is `width` wide.
    - `matches(keys, key)` has 1 in the lanes where an int64 array of `width` keys holds the key, else 0.
    """
    lanes = _LanesType(width)

    def fill(typing: Any, number: Any) -> Any:
        return _elementwise(lambda builder, filled: filled, lanes, lanes, number)

    def load(typing: Any, array: Any, row: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(_address(context, builder, array, arguments[0], lanes.vector, arguments[1]), align=4)

        return (lanes(array, types.int64), generate) if _holds(array, types.float32) else None

    def matches(typing: Any, keys: Any, key: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _ones_where(builder, _compare_keys(context, builder, keys, arguments[0], arguments[1], width))

        return (lanes(keys, types.int64), generate) if _holds(keys, types.int64) else None

    return intrinsic(fill), intrinsic(load), intrinsic(matches)


@intrinsic  # type: ignore[untyped-decorator]
def store(typing: Any, array: Any, row: Any, lanes: Any) -> Any:
    """`store(array, row, lanes)` is the reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(
            arguments[2], _address(context, builder, array, arguments[0], lanes.vector, arguments[1]), align=4
        )

    return (types.void(array, types.int64, lanes), generate) if _holds(array, types.float32) else None


@intrinsic  # type: ignore[untyped-decorator]
def occurrences(typing: Any, keys: Any, key: Any) -> Any:
    """`occurrences(keys, key)` counts a key in a record's field of int64s, whose length is known when compiling."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        same = _compare_keys(context, builder, keys, arguments[0], arguments[1], keys.nitems)
        return _as_int64(builder, builder.ctpop(_as_bits(builder, same)))

    return (types.int64(keys, types.int64), generate) if isinstance(keys, types.NestedArray) else None


def _holds(kind: Any, dtype: Any) -> bool:
    return isinstance(kind, types.Array) and kind.dtype == dtype and kind.layout == "C"


def _address(context: Any, builder: Any, kind: Any, array: Any, vector: Any, row: Any) -> Any:
    """Return the address of a row, with a bounds check if Numba's own checks are on."""
    held = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, row, builder.sdiv(held.nitems, held.nitems.type(vector.count)))
    size = held.nitems.type(vector.count)  # a pointer to the vector would step by the next power of two
    return builder.bitcast(builder.gep(held.data, [builder.mul(row, size)]), vector.as_pointer())


def _compare_keys(context: Any, builder: Any, kind: Any, keys: Any, key: Any, width: int) -> Any:
    vector = ir.VectorType(_INT64, width)
    held = builder.load(_address(context, builder, kind, keys, vector, _INT64(0)), align=8)
    return builder.icmp_signed("==", held, _spread(builder, key, vector))


def _like(vector: Any, element: Any) -> Any:
    return ir.VectorType(element, vector.count)


def _spread(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(first, first, _like(vector, _INT32)(None))


def _ones_where(builder: Any, condition: Any) -> Any:
    floats = _like(condition.type, _FLOAT)
    return builder.select(condition, floats([1.0] * floats.count), floats(None))


def _as_bits(builder: Any, condition: Any) -> Any:
    return builder.bitcast(condition, ir.IntType(condition.type.count))


def _as_int64(builder: Any, number: Any) -> Any:
    return builder.zext(number, _INT64) if number.type.width < _INT64.width else builder.trunc(number, _INT64)


def _llvm(builder: Any, name: str, returns: Any, *values: Any) -> Any:
    signature = ir.FunctionType(returns, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{values[-1].type.count}f32")
    return builder.call(function, values, fastmath=_FAST)


def _elementwise(emit: Callable[..., Any], lanes: Any, returns: Any, *kinds: Any) -> Any:
    """An operation on lanes, in the form that Numba wants. A number among its arguments fills every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [
            value if kind == lanes else _spread(builder, context.cast(builder, value, kind, types.f4), lanes.vector)
            for value, kind in zip(arguments, signature.args, strict=True)
        ]
        return emit(builder, *values)

    return returns(*kinds), generate


def _typed(emit: Callable[..., Any], returns: Any, *kinds: Any) -> Any:
    """Type an operation on lanes. Returns None, which Numba reports as a typing error, if their widths differ."""
    widths = {kind for kind in kinds if isinstance(kind, _LanesType)}
    return _elementwise(emit, lanes := widths.pop(), returns or lanes, *kinds) if len(widths) == 1 else None


def _unary(emit: Callable[..., Any], returns: Any = None) -> Callable[[Lanes], Any]:
    return intrinsic(lambda typing, a: _typed(emit, returns, a))  # type: ignore[no-any-return]


def _binary(emit: Callable[..., Any], returns: Any = None) -> Callable[[Lanes, Lanes], Any]:
    return intrinsic(lambda typing, a, b: _typed(emit, returns, a, b))  # type: ignore[no-any-return]


def _define_operator(symbols: tuple[Any, ...], emit: Callable[..., Any]) -> None:
    operation = _binary(emit)

    def choose(a: Any, b: Any) -> Any:
        return (lambda a, b: operation(a, b)) if isinstance(a, _LanesType) or isinstance(b, _LanesType) else None

    choose.__annotations__.clear()  # Numba requires the same signature as the lambda's, annotations included
    for symbol in symbols:
        overload(symbol, jit_options=_INLINED)(choose)


def _first_equal(builder: Any, a: Any, b: Any) -> Any:
    return _as_int64(builder, builder.cttz(_as_bits(builder, builder.fcmp_ordered("==", a, b)), ir.IntType(1)(0)))


def _any_nonzero(builder: Any, a: Any) -> Any:
    bits = _as_bits(builder, builder.fcmp_unordered("!=", a, a.type(None)))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def _sums_before(builder: Any, a: Any) -> Any:
    """A prefix sum by doubling, after Hillis and Steele."""
    width = a.type.count

    def shifted(lanes: Any, by: int) -> Any:
        places = _like(a.type, _INT32)(list(range(width - by, 2 * width - by)))
        return builder.shuffle_vector(a.type(None), lanes, places)

    sums = shifted(a, 1)
    for doubling in range((width - 1).bit_length()):
        sums = builder.fadd(sums, shifted(sums, 2**doubling))
    return sums


def _total(builder: Any, a: Any) -> Any:
    return _llvm(builder, "vector.reduce.fadd", _FLOAT, _FLOAT(0), a)


_define_operator((operator.add, operator.iadd), lambda builder, a, b: builder.fadd(a, b, flags=_FAST))
_define_operator((operator.sub, operator.isub), lambda builder, a, b: builder.fsub(a, b, flags=_FAST))
_define_operator((operator.mul, operator.imul), lambda builder, a, b: builder.fmul(a, b, flags=_FAST))
_define_operator((operator.truediv,), lambda builder, a, b: builder.fdiv(a, b, flags=_FAST))

sqrt = _unary(lambda builder, a: _llvm(builder, "sqrt", a.type, a))
overload(math.sqrt, jit_options=_INLINED)(lambda a: (lambda a: sqrt(a)) if isinstance(a, _LanesType) else None)
floor = _unary(lambda builder, a: _llvm(builder, "floor", a.type, a))
total = _unary(_total, types.f4)
largest = _unary(lambda builder, a: _llvm(builder, "vector.reduce.fmax", _FLOAT, a), types.f4)
maximum = _binary(lambda builder, a, b: _llvm(builder, "maxnum", a.type, a, b))
minimum = _binary(lambda builder, a, b: _llvm(builder, "minnum", a.type, a, b))
exceeds = _binary(lambda builder, a, b: _ones_where(builder, builder.fcmp_ordered(">", a, b)))
"""1 in the lanes where the first is greater, else 0."""
equals = _binary(lambda builder, a, b: _ones_where(builder, builder.fcmp_ordered("==", a, b)))
"""1 in the lanes where the two are equal, else 0."""
first_equal = _binary(_first_equal, types.int64)
"""The first lane in which the two are equal, or the width if there is none."""
any_nonzero = _unary(_any_nonzero, types.boolean)
sums_before = _unary(_sums_before)
"""In each lane, the sum of the lanes before it."""
bits_as_number = _unary(lambda builder, a: builder.sitofp(builder.bitcast(a, _like(a.type, _INT32)), a.type))
number_as_bits = _unary(lambda builder, a: builder.bitcast(builder.fptosi(a, _like(a.type, _INT32)), a.type))


@intrinsic  # type: ignore[untyped-decorator]
def total_of_both(typing: Any, a: Any, b: Any) -> Any:
    """Return `total(a) + total(b)`. Vectors of equal width are added first, which saves one sum across lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if a == b:
            return _total(builder, builder.fadd(*arguments, flags=_FAST))
        return builder.fadd(*(_total(builder, lanes) for lanes in arguments))

    return types.f4(a, b), generate
