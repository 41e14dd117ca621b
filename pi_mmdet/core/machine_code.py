"""Compiles a kernel to a C function with numba, and loads it with llvmlite alone.

numba takes longer to start than a small audit takes to run, even with its own cache, so only compiling imports it.
"""

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import numpy as np
from llvmlite import binding as llvm

from pi_mmdet.core.code_cache import keep, kept

#: Each argument's type and number of dimensions. The C function takes each one's address, and then its shape.
Signature = tuple[tuple[np.dtype[Any], int], ...]

_ENTRY = "pi_mmdet_kernel"
_OWN_SOURCE = Path(__file__).read_bytes()
#: Machine code is freed with the object that holds it.
_holders: list[object] = []


def load(function: Callable[..., Any], signature: Signature, helpers: list[Callable[..., Any]]) -> Callable[..., int]:
    """`function` for one signature, compiled now unless an earlier process did that. It may call `helpers`."""
    origin = _origin(function, signature, helpers)
    code = kept(function.__name__, origin)
    if code is None:
        compiled = _compile(function, signature, helpers)
        code = _standing_alone(compiled.inspect_llvm(), compiled.native_name)
        if code is None:
            _holders.append(compiled)
            return _callable(compiled.address, signature)
        keep(function.__name__, origin, code)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _holders.append(engine)
    return _callable(engine.get_function_address(_ENTRY), signature)


def _callable(address: int, signature: Signature) -> Callable[..., int]:
    words = [word for _, rank in signature for word in (ctypes.c_void_p, *[ctypes.c_ssize_t] * rank)]
    return ctypes.CFUNCTYPE(ctypes.c_int64, *words)(address)


def _origin(function: Callable[..., Any], signature: Signature, helpers: list[Callable[..., Any]]) -> str:
    """From the code in memory, since an upgrade may have replaced the files. Constants are compiled in too."""
    scope = function.__globals__
    codes = [one.__code__ for one in (function, *helpers) if one.__globals__ is scope]
    bytecode = [(code.co_code, code.co_consts, code.co_names) for code in codes]
    constants = [
        (name, scope[name]) for code in codes for name in code.co_names if type(scope.get(name)) in (int, float)
    ]
    return repr((bytecode, constants, signature, sys.version, _OWN_SOURCE, llvmlite.__version__, _processor()))


def _compile(function: Callable[..., Any], signature: Signature, helpers: list[Callable[..., Any]]) -> Any:
    import numba

    for helper in helpers:
        _register(helper)
    types, parameters, arguments = [], [], []
    for place, (dtype, rank) in enumerate(signature):
        shape = [f"size_{place}_{axis}" for axis in range(rank)]
        types += [numba.types.CPointer(numba.from_dtype(dtype)), *[numba.intp] * rank]
        parameters += [f"data_{place}", *shape]
        arguments.append(f"carray(data_{place}, ({', '.join(shape)},))" if rank else f"data_{place}[0]")
    call = f"body({', '.join(arguments)})"
    ending = f"return {call}" if function.__annotations__["return"] is int else f"{call}; return 0"
    # Some versions of numba mix up keyword-only parameters as they inline a function.
    code = function.__code__.replace(co_argcount=len(signature), co_kwonlyargcount=0)
    body = numba.njit(inline="always")(FunctionType(code, function.__globals__))
    # A C function has a fixed list of parameters, which only source text can give it.
    scope = {"__name__": __name__, "carray": numba.carray, "body": body}
    exec(f"def entry({', '.join(parameters)}): {ending}", scope)
    return numba.cfunc(numba.int64(*types), error_model="numpy")(scope["entry"])


@cache
def _register(helper: Callable[..., Any]) -> None:
    from numba.extending import register_jitable

    register_jitable(error_model="numpy", forceinline=True)(helper)


def _standing_alone(assembly: str, name: str) -> bytes | None:
    """An object file with the one function, or None if that needs numba at run time, to allocate or to raise."""
    module, machine = llvm.parse_assembly(assembly), _machine()
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name == name:
            symbol.name = _ENTRY
        elif not symbol.is_declaration:
            symbol.linkage = llvm.Linkage.internal
    # These find that the kernel cannot fail, and drop the code that would report it.
    passes = llvm.create_new_module_pass_manager()
    passes.add_ipsccp_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    needed = [symbol.name for symbol in (*module.functions, *module.global_variables) if symbol.is_declaration]
    return machine.emit_object(module) if all(name.startswith("llvm.") or name == "sqrt" for name in needed) else None


def _machine() -> Any:
    """A new one each time, since an engine takes its machine over."""
    triple, cpu, features = _processor()
    return llvm.Target.from_triple(triple).create_target_machine(cpu=cpu, features=features, opt=3, jit=True)


@cache
def _processor() -> tuple[str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system.
        features = ""
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features
