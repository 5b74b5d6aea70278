"""Reads kernels and priors from text, such as `matern32(length=gamma(2))*periodic(period=12)`.

The command line and stored fits use this form. The text is parsed, and never run.
"""

import ast
import re
from typing import Any

from dicast._utils.errors import InputError, quoted
from dicast.gp._hyperparameters import Setting
from dicast.gp._kernels import Kernel, Linear, Matern, Periodic, SquaredExponential, with_params

_STATIONARY = (
    kind
    for ard in (False, True)
    for kind in (SquaredExponential(ard=ard), *(Matern(each, ard=ard) for each in (0.5, 1.5, 2.5)))
)
_BY_NAME: dict[str, Kernel] = {str(kernel): kernel for kernel in (*_STATIONARY, Linear())}
_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")
_UNREADABLE = (SyntaxError, LookupError, TypeError, ValueError, RecursionError, MemoryError)


def make_kernel(kernel: Kernel | str) -> Kernel:
    """The kernel itself, or the one that a name such as "matern32+linear" stands for."""
    if isinstance(kernel, Kernel):
        return kernel
    try:
        return _kernel(_tree(str(kernel)))
    except InputError:
        raise
    except _UNREADABLE:
        raise InputError(
            f"There is no kernel {kernel!r}. Name one of {quoted(_BY_NAME, 20)} or "
            "'periodic(period=12)', or several with + or * between them. Settings go in "
            "brackets, as in 'matern32(length=2)'."
        ) from None


def read_setting(text: str) -> Setting:
    """The number or the prior that `setting_text` wrote."""
    return _setting(_tree(text))


def _tree(text: str) -> ast.expr:
    parts = _QUOTED.split(text)
    for at in range(0, len(parts), 2):  # those outside quotes
        plain = re.sub(r"\s", "", parts[at]).lower().replace("none", "None")
        parts[at] = re.sub(r"-(?=exponential|ard)", "_", plain)
    return ast.parse("".join(parts), mode="eval").body


def _kernel(node: ast.expr) -> Kernel:
    match node:
        case ast.BinOp(left, ast.Add(), right):
            return _kernel(left) + _kernel(right)
        case ast.BinOp(left, ast.Mult(), right):
            return _kernel(left) * _kernel(right)
        case ast.Name(name):
            return _BY_NAME[name.replace("_", "-")]
        case ast.Call(ast.Name("periodic"), arguments, keywords):
            return Periodic(*map(_setting, arguments), **_keywords(keywords))
        case ast.Call(name, [], keywords):
            return with_params(_kernel(name), _keywords(keywords))
    raise ValueError(node)


def _keywords(keywords: list[ast.keyword]) -> dict[str, Any]:
    return {str(each.arg): _setting(each.value) for each in keywords}


def _setting(node: ast.expr) -> Setting:
    match node:
        case ast.List(members):
            return list(map(_setting, members))
        case ast.Name("inf"):
            return float("inf")
        case ast.UnaryOp(ast.USub(), operand):
            return -_setting(operand)
        case ast.Call(ast.Name(name), arguments, keywords):
            from scipy import stats

            if not isinstance(family := getattr(stats, name, None), stats.rv_continuous):
                raise InputError(
                    f"There is no prior {name!r}. Name a continuous distribution of scipy.stats, "
                    "such as gamma, lognorm or halfnorm."
                )
            return family(*map(_setting, arguments), **_keywords(keywords))
    return ast.literal_eval(node)
