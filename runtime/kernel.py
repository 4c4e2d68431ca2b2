"""`@pk.kernel`, and the object that it makes."""

from __future__ import annotations

import collections
import functools
import types
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, overload

from polykern import targets
from polykern.runtime import recording
from polykern.runtime.launch.call import Call
from polykern.runtime.launch.preparing import Arrays, Launch, prepare
from polykern.runtime.launch.warm import WarmPath
from polykern.runtime.memory.interop import borrowing
from polykern.runtime.options import Options
from polykern.runtime.recording import OPEN
from polykern.runtime.reloading import follow_reloads
from polykern.runtime.signature import Parameter, Signature, enclosing_names, named_in_annotations
from polykern.runtime.tools import inspection, notebook
from polykern.transpiler.errors import CompileError, LaunchError
from polykern.transpiler.source import travel
from polykern.transpiler.source.texts import file_name
from polykern.transpiler.source.wrappers import Wrapper
from polykern.transpiler.specialisation import LAUNCH_KEYWORDS, Reference, Specialisation, Strided

if TYPE_CHECKING:
    from polykern.runtime.tools.compiled import Compiled
    from polykern.transpiler.ir import nodes as ir
    from polykern.transpiler.profile import Profile

RECOMPILATIONS_BEFORE_WARNING = 5

travel.extend_cloudpickle()


class Kernel(Wrapper):
    """A function that is compiled on first use. Call it to launch it; `@pk.kernel` makes one."""

    def __init__(self, function: types.FunctionType, options: Options) -> None:
        super().__init__(function)
        follow_reloads(Kernel)
        self._options = options
        self._annotation_names = enclosing_names(function)
        self._has_warned_idle = str(function.__module__).startswith("polykern.")

    def _start(self) -> None:
        self._signature: Signature | None = None
        self._last_types: Specialisation | None = None
        self._warm = WarmPath()
        self._recompilations: collections.Counter[str] = collections.Counter()

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        """Launches the kernel. Beside its own arguments it takes `ndrange`, or `groups` and
        `group_size`, and `device` and `stream`."""
        follow = self._warm.follow  # Python calls a local sooner than it does an attribute
        if (OPEN and recording.current()) or not follow(args, kwargs):
            self._launch(args, kwargs, self._warm)

    if not TYPE_CHECKING:  # so that a type checker too refuses it
        __iter__ = None

        def __getitem__(self, configuration):
            name = self.__name__
            raise LaunchError(
                f"a kernel takes its range by keyword: for {name}[blocks, threads](...), "
                f"write {name}(..., groups=blocks, group_size=threads), "
                f"or if it does not use its group, {name}(..., ndrange=blocks * threads)"
            )

    def source(self, target: str, /, *args: Any, **launch: Any) -> str:
        """The kernel in a target's language, for these arguments or types.

        The targets are `cuda`, `hip`, `sycl`, `metal`, `opencl`, `cpu` and `python`.
        """
        translated = self._translate(targets.profile(target), args, launch)
        return notebook.Source.of(self.__wrapped__, target, translated)

    def compile(
        self, target: str, /, *args: Any, arch: str | None = None, **launch: Any
    ) -> Compiled:
        """Runs a target's compiler on `source`: gives the binary, its assembly and its registers.

        No GPU is needed for an `arch`: "sm_90" for `cuda`, "gfx942" for `hip`, or Intel's "dg2" for
        `sycl` and `opencl`. For `cpu`, print the result to see which lines are slow, and why.
        """
        from polykern.runtime.tools import compiled

        return compiled.of_kernel(lambda p: self._translate(p, args, launch), target, arch)

    def __get__(self, instance: object, owner: type | None = None) -> Kernel:
        return self if instance is None else _Method(self, instance)

    def __getstate__(self) -> dict[str, Any]:
        function = self.__wrapped__
        names = named_in_annotations(function, function.__globals__) | self._annotation_names
        return super().__getstate__() | {"_annotation_names": names}

    def __repr__(self) -> str:
        return f"<polykern kernel {self.__qualname__}>"

    def _repr_html_(self) -> str:
        """For the types of the last launch, or else those of the annotations."""
        if last := self._last_types:
            again = functools.partial(notebook.translate_again, self.__wrapped__, last)
            return notebook.html(self.__wrapped__, again)
        return notebook.html(self.__wrapped__, lambda profile: self._translate(profile, (), {}))

    def _translate(
        self, profile: Profile, args: tuple[Any, ...], launch: Mapping[str, Any]
    ) -> ir.Kernel:
        parameters, given = self._bind(args, launch, partial=True)
        keyword = launch.get
        geometry = self._options.geometry(
            keyword("ndrange"), keyword("groups"), keyword("group_size")
        )
        return inspection.translate(
            self.__wrapped__, self._options, parameters, given, geometry, profile
        )

    def _launch(self, args: tuple[Any, ...], kwargs: dict[str, Any], warm: WarmPath) -> None:
        if recording.skips(args, kwargs):
            return
        launch = self._prepare(args, kwargs)
        if borrowing.unshare(*launch.outputs):  # only now is it known what the kernel writes
            launch = self._prepare(args, kwargs)
        self._last_types = notebook.worth_keeping(launch.request.specialisation)
        if launch.plan.is_idle:
            self._warn_idle()
        launch.run()
        if not recording.current():
            warm.remember(launch)

    def _prepare(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any], scratch: Arrays | None = None
    ) -> Launch:
        call = Call.of(self.__wrapped__, self._options, self._bind(args, kwargs), args, kwargs)
        return prepare(call, self._count_change, scratch or {})

    def _bind(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any], partial: bool = False
    ) -> tuple[tuple[Parameter, ...], dict[str, Any]]:
        signature = self._signature or self._read_signature()
        own = {name: value for name, value in kwargs.items() if name not in LAUNCH_KEYWORDS}
        given = signature.bind(args, own, partial)
        parameters = signature.parameters
        if args and not parameters[0].variadic and self._is_method_of(args[0]):
            parameters = (Parameter(parameters[0].name, constant=True), *parameters[1:])
        return parameters, given

    def _read_signature(self) -> Signature:
        """On first use, since annotations may name what is defined later."""
        self._signature = Signature(self.__wrapped__, self._annotation_names)
        return self._signature

    def _is_method_of(self, value: object) -> bool:
        if isinstance(value, Strided):
            return False
        classes = [c for c in type(value).__mro__ if c.__module__ not in ("builtins", "numpy")]
        return any(member is self for c in classes for member in vars(c).values())

    def _warn_idle(self) -> None:
        if not self._has_warned_idle:
            self._has_warned_idle = True
            self._warn(
                f"{self.__name__}() writes to no array, so its launch does nothing. Assigning to "
                "a parameter changes only the work-item's own copy: for a result, pass an array, "
                "as in `total[0] += x[i]`"
            )

    def _warn(self, message: str) -> None:
        line = self.__wrapped__.__code__.co_firstlineno
        warnings.warn_explicit(message, UserWarning, file_name(self.__wrapped__), line)

    def _count_change(self, reference: Reference) -> None:
        name = str(reference)
        self._recompilations[name] += 1
        if self._recompilations[name] == RECOMPILATIONS_BEFORE_WARNING:
            advice = (
                "store or reduce an expression of that length at once, and keep it in no variable"
                if reference.is_length
                else "pass it as an argument"
            )
            self._warn(
                f"`{name}` keeps changing, and each new value recompiles {self.__name__}(): "
                + advice
            )


class _Method(Kernel):
    """A kernel with its first argument bound."""

    def __init__(self, unbound: Kernel, instance: object) -> None:
        self._unbound = unbound
        self._instance = instance
        self.__doc__ = unbound.__doc__

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        self._unbound(self._instance, *args, **kwargs)

    def _translate(
        self, profile: Profile, args: tuple[Any, ...], launch: Mapping[str, Any]
    ) -> ir.Kernel:
        return self._unbound._translate(profile, (self._instance, *args), launch)

    def _prepare(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any], scratch: Arrays | None = None
    ) -> Launch:
        return self._unbound._prepare((self._instance, *args), kwargs, scratch)

    def _bind(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any], partial: bool = False
    ) -> tuple[tuple[Parameter, ...], dict[str, Any]]:
        return self._unbound._bind((self._instance, *args), kwargs, partial)

    def __get__(self, instance: object, owner: type | None = None) -> Kernel:
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(self._unbound, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._instance, self.__name__)


@overload
def kernel(
    function: Callable[..., Any],
    /,
    *,
    group_size: int | tuple[int, ...] | None = None,
    check: bool = True,
    fast_math: bool = False,
    fma: bool = True,
    index_type: Any = None,
    default_float: Any = None,
) -> Kernel: ...


@overload
def kernel(
    *,
    group_size: int | tuple[int, ...] | None = None,
    check: bool = True,
    fast_math: bool = False,
    fma: bool = True,
    index_type: Any = None,
    default_float: Any = None,
) -> Callable[[Callable[..., Any]], Kernel]: ...


def kernel(
    function: Any = None,
    /,
    *,
    group_size: int | tuple[int, ...] | None = None,
    check: bool = True,
    fast_math: bool = False,
    fma: bool = True,
    index_type: Any = None,
    default_float: Any = None,
) -> Any:
    """Makes a function a kernel: `@pk.kernel`, or `@pk.kernel(group_size=256)`.

    `group_size` is the shape of a group, unless a launch gives another. `check=False` drops the
    tests of indices, divisors and asserts. `fast_math` allows reassociation and approximate
    functions; infinities and NaN still behave. `fma=False` keeps multiplies and adds apart, so that
    devices agree bit for bit. `index_type=pk.int64` forces wide indices, and `default_float` sets
    the type of floats that nothing else decides.
    """
    options = Options.parse(group_size, fast_math, fma, index_type, default_float, check)

    def decorate(function: Any) -> Any:
        if isinstance(function, staticmethod | classmethod):
            return type(function)(decorate(function.__func__))
        if isinstance(function, Kernel):
            function = function.__wrapped__
        if not isinstance(function, types.FunctionType):
            raise CompileError(
                f"@pk.kernel takes a Python function, not an object of {type(function)}",
                hint="options go by keyword, as in @pk.kernel(group_size=256)",
            )
        return Kernel(function, options)

    return decorate if function is None else decorate(function)
