"""formulae's scanner and parser, taught R's spellings and precedence."""

import re
from functools import lru_cache
from typing import Any, NoReturn

from formulae.parser import Parser
from formulae.scanner import ScanError, Scanner

from bayesglm.errors import FormulaError
from bayesglm.formula.nodes import (
    Call,
    Constant,
    Expr,
    Name,
    Operation,
    Paren,
    Sum,
    children,
    underline,
)

MAX_LENGTH = 100_000
MAX_DEPTH = 50

_SPELLINGS = re.compile(
    r"""(?P<NUMBER>([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?L?)
      | (?P<IDENTIFIER>([^\W\d]|\.)[\w.\u0300-\u036f\u0900-\u0e7f]*)
      | (?P<BQNAME>`[^`]+`)
      | (?P<STRING>"[^"]*"|'[^']*')
      | (?P<OPERATOR>%in%|%%|%/%|\|\||&&?|\^|::)
      | (?P<SKIP>\s+|\#.*)""",
    re.VERBOSE,
)
_CONSTANTS: dict[str, Any] = {
    "TRUE": True,
    "FALSE": False,
    "True": True,
    "False": False,
    "NULL": None,
    "NA": None,
    "Inf": float("inf"),
}
# How tightly each operator binds in R.
_BINARY = {
    "~": 1,
    **dict.fromkeys(("|", "||"), 2),
    **dict.fromkeys(("&", "&&"), 3),
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), 5),
    **dict.fromkeys(("+", "-"), 6),
    **dict.fromkeys(("*", "/"), 7),
    **dict.fromkeys(("%in%", "%%", "%/%"), 8),
    ":": 9,
    "^": 11,
    "**": 11,
}
_UNARY = {"~": 2, "!": 4, "+": 10, "-": 10}


class _RScanner(Scanner):
    current: int

    def scan_token(self) -> None:
        found = _SPELLINGS.match(self.code, self.current)
        if found:
            self.current = found.end()
            if found.lastgroup != "SKIP":
                self.add_token(found.lastgroup)
        elif self.peek() in "`'\"":
            raise ScanError("this quote is never closed")
        elif self.peek().isalnum():
            raise ScanError("Unexpected character: " + self.peek())
        else:
            super().scan_token()

    def add_token(self, kind: str | None, literal: Any = None) -> None:
        super().add_token(kind, literal)
        self.tokens[-1].at = self.start


class _RParser(Parser):
    def __init__(self, tokens: list[Any], source: str) -> None:
        super().__init__(tokens)
        self.source = source
        self.depth = 0

    def fail(self, problem: str) -> NoReturn:
        token = self.peek()
        at = getattr(token, "at", len(self.source))
        raise FormulaError(problem + underline(self.source, at, len(token.lexeme)).rstrip())

    def expression(self, floor: int = 1) -> Expr:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            self.fail(_TOO_DEEP)
        left = self.unary()
        while (power := _BINARY.get(self.peek().lexeme, 0)) >= floor:
            if power == _BINARY["+"]:
                left = self.addition(left)
            else:
                operator = self.advance().lexeme.replace("**", "^")
                left = Operation(operator, (left, self.expression(power + (operator != "^"))))
        self.depth -= 1
        return left

    def addition(self, first: Expr) -> Expr:
        signs, operands = ["+"], [first]
        while self.match(["PLUS", "MINUS"]):
            signs.append(self.previous().lexeme)
            operands.append(self.expression(_BINARY["*"]))
        return Sum(tuple(signs), tuple(operands))

    def unary(self) -> Expr:
        if self.peek().lexeme in _UNARY:
            operator = self.advance().lexeme
            return Operation(operator, (self.expression(_UNARY[operator]),))
        return self.primary()

    def primary(self) -> Expr:
        token = self.peek()
        if self.match("NUMBER"):
            return Constant(float(token.lexeme.removesuffix("L")))
        if self.match("STRING"):
            return Constant(token.lexeme[1:-1])
        if self.match("BQNAME"):
            return Name(token.lexeme[1:-1], self.source, token.at)
        if self.match("IDENTIFIER"):
            if self.peek().lexeme == "::":  # splines::bs(x)
                self.advance()
                return self.expression(_BINARY["^"] + 1)
            name = Name(token.lexeme, self.source, token.at)
            if self.match("LEFT_PAREN"):
                return self.finishcall(name)
            return Constant(_CONSTANTS[name.name]) if name.name in _CONSTANTS else name
        if self.match("LEFT_PAREN"):
            inner = self.expression()
            self.close()
            return Paren(inner)
        self.fail("a name, a number or '(' should come here.")

    def finishcall(self, function: Name) -> Expr:
        args, options = [], []
        while not self.check("RIGHT_PAREN"):
            value = self.expression()
            if isinstance(value, Name) and self.match("EQUAL"):
                options.append((value.name, self.expression()))
            else:
                args.append(value)
            if not self.match("COMMA"):
                break
        self.close()
        return Call(function, tuple(args), tuple(options))

    def close(self) -> None:
        if not self.match("RIGHT_PAREN"):
            self.fail(f"a ')' or an operator should come here. {_BACKTICKS}")


_TOO_DEEP = f"the expression is nested more than {MAX_DEPTH} deep. Compute part of it as a column."
_BACKTICKS = "A name with spaces or symbols goes in backticks, as in `my x`."


@lru_cache(maxsize=256)
def parse(text: str) -> Expr:
    """The tree of an R expression. Nothing in it is ever run as code."""
    if not text.strip():
        raise FormulaError("the text is empty.")
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"the text is longer than {MAX_LENGTH:,} characters.")
    scanner = _RScanner(text)
    try:
        while not scanner.at_end():
            scanner.start = scanner.current
            scanner.scan_token()
    except ScanError as error:
        where = underline(text, scanner.start)
        raise FormulaError(f"cannot read this ({error}).{where}{_BACKTICKS}") from None
    scanner.start = scanner.current
    scanner.add_token("EOF")
    parser = _RParser(scanner.tokens, text)
    tree = parser.expression()
    if not parser.at_end():
        parser.fail(f"an operator such as '+' should come here. {_BACKTICKS}")
    level: list[Expr] = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in children(node)]
    if level:
        raise FormulaError(_TOO_DEEP)
    return tree
