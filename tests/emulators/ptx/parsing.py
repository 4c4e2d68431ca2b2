"""PTX text to a tree. ptxas has already accepted the text, so this checks only what it reads."""

import re
from collections.abc import Iterator
from typing import NamedTuple


class Unknown(Exception):
    """Valid PTX that has no translation."""


class Variable(NamedTuple):
    space: str  # "reg", "param", "local", "shared", "global" or "const"
    type: str
    name: str
    length: int = 1  # 0 for dynamic shared memory
    alignment: int | None = None
    values: tuple[str, ...] = ()


class Label(NamedTuple):
    name: str


class Targets(NamedTuple):
    """The labels among which a `brx` chooses."""

    name: str
    labels: list[str]


class Instruction(NamedTuple):
    guard: str | None
    opcode: str
    operands: list[str | tuple[str, ...]]  # a tuple for `{a, b}`, `(a, b)` and `a|b`
    text: str


class Block(NamedTuple):
    statements: list


class Function(NamedTuple):
    name: str
    is_entry: bool
    is_external: bool
    parameters: list[Variable]  # any result comes first
    bound: list[int]  # whose product is the most threads in a block
    body: Block | None


NAME = r"[A-Za-z_$%][\w$]*"
_LINKAGE = r"(?:\.(?:visible|extern|weak)\s+)*"
_COMMENT = re.compile(r"//.*|(?s:/\*.*?\*/)")
_STATEMENT = re.compile(
    rf"""\s*(?:
      (?P<open>\{{) | (?P<close>\}}|\Z)
    | (?P<ignored>;|\.(?:version|target|address_size|file|loc)\s.*|\.pragma\s[^;]*;)
    | (?P<targets>(?P<table>{NAME})\s*:\s*\.branchtargets(?P<labels>[^;]*);)
    | (?P<label>{NAME})\s*:
    | (?P<function>{_LINKAGE}\.(?P<kind>entry|func)\s*(?:\((?P<result>[^)]*)\))?
        \s*(?P<name>{NAME})\s*(?:\((?P<parameters>[^)]*)\))?(?P<tuning>[^;{{]*)(?P<end>[;{{]))
    | (?P<instruction>(?:@\s*(?P<guard>!?{NAME})\s+)?(?P<opcode>[a-z][\w.:]*)(?P<operands>[^;]*);)
    | (?P<declaration>[^;]*);
    )""",
    re.VERBOSE,
)
_DECLARATION = re.compile(
    rf"""\s*{_LINKAGE}\.(?P<space>reg|param|local|shared|global|const)
    \s*(?:\.align\s+(?P<alignment>\d+))?\s*\.(?P<type>\w+)(?:\s*\.ptr[^;]*?\.align\s+\d+)?
    \s+(?P<names>[^=.]+)(?:=(?P<values>[^;]*))?""",
    re.VERBOSE,
)
_DECLARED = re.compile(rf"({NAME})\s*(?:<(\d+)>|\[(\d*)\])?")
_OPERAND = re.compile(r"[{(][^})]*[})]|[^,\s][^,]*")


def parse(text: str) -> list[Variable | Function]:
    return _block(_STATEMENT.finditer(_COMMENT.sub("", text))).statements


def _block(matches: Iterator[re.Match]) -> Block:
    """Up to the brace that closes it."""
    statements = []
    for found in matches:
        match found.lastgroup:
            case "instruction":
                operands = list(map(_operand, _OPERAND.findall(found["operands"])))
                text = found["instruction"]
                statements.append(Instruction(found["guard"], found["opcode"], operands, text))
            case "label":
                statements.append(Label(found["label"]))
            case "targets":
                statements.append(Targets(found["table"], _items(found["labels"])))
            case "declaration":
                statements += _variables(found["declaration"])
            case "function":
                statements.append(_function(found, matches))
            case "open":
                statements.append(_block(matches))
            case "close":
                break
    return Block(statements)


def _function(head: re.Match, matches: Iterator[re.Match]) -> Function:
    declarations = _items(f"{head['result'] or ''},{head['parameters'] or ''}")
    bound = []
    for directive, numbers in re.findall(r"\.(\w+)([^.]*)", head["tuning"]):
        if directive == "maxntid":
            bound = list(map(int, _items(numbers)))
        elif directive not in ("minnctapersm", "maxnreg", "noreturn"):
            raise Unknown(f".{directive}")
    return Function(
        head["name"],
        head["kind"] == "entry",
        head["function"].startswith(".extern"),
        [variable for text in declarations for variable in _variables(text)],
        bound,
        _block(matches) if head["end"] == "{" else None,
    )


def _variables(text: str) -> Iterator[Variable]:
    if not (found := _DECLARATION.fullmatch(text)):
        raise Unknown(text)
    space, type = found["space"], found["type"]
    alignment = found["alignment"] and int(found["alignment"])
    values = tuple(_items((found["values"] or "").strip().strip("{}")))
    for item in _items(found["names"]):
        if not (declared := _DECLARED.fullmatch(item)):
            raise Unknown(text)
        name, count, length = declared.groups()
        if count:
            yield from (Variable(space, type, f"{name}{k}") for k in range(int(count)))
        else:
            length = 1 if length is None else int(length or len(values))
            yield Variable(space, type, name, length, alignment, values)


def _operand(text: str) -> str | tuple[str, ...]:
    if text[0] in "{(":
        return tuple(_items(text[1:-1]))
    return tuple(_items(text.replace("|", ","))) if "|" in text else text.strip()


def _items(text: str) -> list[str]:
    return [item for part in text.split(",") if (item := part.strip())]
