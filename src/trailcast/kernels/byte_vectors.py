"""SIMD operations on bytes, for compiled code. On so few, a Numba loop spends longer on set-up than on the work."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

STRIDE = 16
_BYTES = ir.VectorType(ir.IntType(8), STRIDE)


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, size: Any) -> Any:
    """Return the address of `size` bytes, with a bounds check if Numba's own checks are on."""
    held = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for end in (at, builder.add(at, size)):
            cgutils.do_boundscheck(context, builder, end, builder.add(held.nitems, size.type(1)))
    return builder.gep(held.data, [at])


@intrinsic  # type: ignore[untyped-decorator]
def copy_bytes(typing: Any, target: Any, at: Any, source: Any) -> Any:
    """`copy_bytes(target, at, source)` copies all of `source` to `target[at:]`, where the caller has made room."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        held = context.make_array(source)(context, builder, arguments[2])
        start = _address(context, builder, target, arguments[0], arguments[1], held.nitems)
        cgutils.raw_memcpy(builder, start, held.data, held.nitems, 1)

    return (types.void(target, types.int64, source), generate) if source.layout == "C" else None


@intrinsic  # type: ignore[untyped-decorator]
def count_plain(typing: Any, text: Any, at: Any) -> Any:
    """`count_plain(text, at)` counts the bytes before a quote, backslash or control character, up to `STRIDE`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = _address(context, builder, text, arguments[0], arguments[1], ir.IntType(64)(STRIDE))
        held = builder.load(builder.bitcast(start, _BYTES.as_pointer()), align=1)
        is_quote, is_backslash, is_control = (
            builder.icmp_unsigned(test, held, _BYTES([ord(character)] * STRIDE))
            for test, character in (("==", '"'), ("==", "\\"), ("<", " "))
        )
        special = builder.bitcast(builder.or_(builder.or_(is_quote, is_backslash), is_control), ir.IntType(STRIDE))
        return builder.zext(builder.cttz(special, ir.IntType(1)(0)), ir.IntType(64))

    return types.int64(text, types.int64), generate
