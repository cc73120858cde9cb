"""Prints seeded random expressions, each with CPython's `str([value])` or null for an error.

Capital letters in a rule stand for expressions of a type. The rules avoid what differs between
Python 3.11 and 3.12, and what the manual lists as different here.
"""

import json
import random
import re
import sys
import warnings
from functools import reduce

LEAVES = {
    "N": "-7 -3 -2 -1 0 1 2 3 4 9".split(),
    "I": "0 1 -1 2 7 -13 255 1250 1234567 True False 2**53+1 2**63-1 -2**63 2**64 -10**25".split(),
    "F": "0.0 -0.0 0.5 2.5 -1.5 0.1 2.675 1e16 1e-5 123456.789 1e22 1e308 5e-324 float('inf')".split(),
    "S": [repr(s) for s in ["", "a", "b", " ", ",", "a,b,,c", "  Two words ", "it's", "naïve Straße", "你好🎉",
                            "-12", "1_0.5e1", "0x1f", "x\ty\r\nz\n", "abab", "Title Case", "'\"\\\0"]],
    "B": [repr(b) for b in [b"", b"a", b"a b\xff", b"\xc3\xa9'"]],
    "L": ["[]", "[1, 2, 3]", "[3, -1, 3, 0, 2]"],
    "D": ["{}", "{'a': 1, 'b': 2}", "{1: 'x', 'a': None}"],
    "E": ["set()", "{1, 2, 3}", "{3, 9}"],
    "A": ["None", "()", "0", "'a'", "1.0", "[1]"],
}
RULES = {
    "I": """N; I + I; I - I; I * I; I // I; I % I; I ** abs(N); I << N; I >> N; I & I; I | I; I ^ I; ~I; -I; abs(I);
        int(F); int(S); int(S, 16); int(S, 0); round(F); round(I, N); len(A); S.find(S); S.rfind(S, N); S.index(S);
        S.count(S, N, N); sum(L); max(L); min(L, default=I); max(I, I, key=abs); L[N]; L.index(N); L.count(I);
        I.bit_length(); L.pop(N); reduce(lambda a, b: a * 2 - b, L); range(N, 9, N)[N]; B[N]; B.find(B); T;
        int.from_bytes(B, 'little', signed=T)""",
    "F": """F + F; F - I; F * F; F / F; I / I; F // F; F % F; I % F; abs(F) ** N; float(I); float(S); -F; round(F, N);
        float(str(F)); float.fromhex(F.hex()); N / 7""",
    "T": """A == A; A != A; I < F; F >= I; I == F; S <= S; L < L; N < N <= N; A < A; A in L; S in S; S not in D;
        not A; E <= E; E > E; any(L); all(L); isinstance(A, (int, str)); S.startswith(S, N); S.endswith((S, S));
        S.isdigit(); S.isalpha(); S.istitle(); S.islower(); S.isupper(); S.isspace(); S.isalnum(); D == D;
        F.is_integer(); I in range(N, 9, N); E.isdisjoint(L); D.keys() == E; B in B""",
    "S": """S + S; S * N; S[N]; S[N:N]; S[::N]; S[N:N:N]; str(A); S.upper(); S.lower(); S.title(); S.capitalize();
        S.swapcase(); S.casefold(); S.strip(); S.lstrip(S); S.rstrip(S); S.replace(S, S); S.replace(S, S, N);
        S.center(N, '*'); S.rjust(N); S.zfill(N); S.expandtabs(N); S.join(W); S.removeprefix(S); B.hex(':', N);
        B.decode('utf-8', 'replace'); S.translate(str.maketrans('ab', 'xy', S));
        (lambda v: f'{v:Q}')(I); (lambda v: f'{v:Q}')(F); (lambda v: f'{v:Q}')(I); (lambda v: f'{v:Q}')(F);
        (lambda v: f'{v:Q}')(S); (lambda v: f'{v!r:>8}{v!a}{v=}')(A); '%P' % (I,); '%P' % (F,); '%P' % (S,);
        '%s %r' % (A, A); '%(a)s' % D""",
    "B": "S.encode(); S.encode('ascii', 'replace'); B + B; B[N:]; B.upper(); B.strip(); B.join(B.split()); I.to_bytes(4, 'big', signed=T)",
    "W": """S.split(); S.split(S); S.split(None, N); S.rsplit(None, N); S.rsplit(S, N); S.splitlines(); S.splitlines(True);
        S.partition(S); S.rpartition(S); list(S); sorted(W, key=len, reverse=T); list(map(str.upper, W))""",
    "L": """[I, I]; L + L; L * N; L[N:N]; L[N::N]; [*L, I]; sorted(L); sorted(L, key=abs, reverse=True); sorted(E);
        list(reversed(L)); list(range(N, N, N)); list(range(9)[N:N:N]); [x * I for x in L if x > N]; list(B);
        [x + y for x in L for y in L]; list(filter(None, L)); list(map(lambda a, b=2, *c: a - b, L, L));
        [b for a, *r in [L, L] for b in r]; (lambda v: v.insert(N, I) or v)(L); (lambda v: v.remove(N) or v)(L)""",
    "D": """{S: A, I: A}; {**D, **D}; D | D; dict(zip(W, L)); dict(enumerate(W, N)); {x: [x] for x in L}; dict(D, k=A);
        dict.fromkeys(L); {F: 1, I: 2}; (lambda v: [v.pop(S, 0), v.setdefault(N, A), v][2])(D)""",
    "E": "set([N, N, N]); E | E; E & E; E - E; E ^ E; {x + 1 for x in E}; E.union([N], [N])",
    "A": """I; F; S; L; D; T; W; B; (A,); [A, A]; A and A; A or A; A if T else A; A + A; A - A; A[A]; D.get(S, A);
        list(D.items()); list(zip(L, S)); tuple(L); F.as_integer_ratio()""",
}
RULES = {kind: [rule.strip() for rule in rules.split(";")] for kind, rules in RULES.items()}
LEAVES.update(T=["True", "False"], W=["[]", "['b', 'a', 'cc']"])


def maybe(*choices):
    return random.choice(choices) if random.random() < 0.35 else ""


def generate(kind, depth):
    if kind == "Q":
        return (maybe("<", ">", "^", "*^", "0=", "é>") + maybe("+", " ", "-") + maybe("#", "") + maybe("0")
                + maybe("1", "8", "12") + maybe(",", "_") + maybe(".0", ".2", ".10")
                + random.choice(["", "", "", *"sdxXbofFeEgG%"]))
    if kind == "P":
        return maybe(*"-+ #0") + maybe("0") + maybe("8") + maybe(".0", ".3") + random.choice("srdixofeg")
    if kind == "N" or depth == 0 or random.random() < 0.1:
        return f"({random.choice(LEAVES[kind])})"
    rule = random.choice(RULES[kind])
    return "(" + re.sub(r"\b[A-Z]\b", lambda hole: generate(hole[0], depth - 1), rule) + ")"


def outcome(code):
    try:
        return str([eval(code, {"reduce": reduce})])
    except Exception:
        return None


warnings.simplefilter("ignore")
random.seed(int(sys.argv[1]))
codes = [generate(random.choice("IIFFTSSSBWLDA"), random.randint(1, 3)) for _ in range(int(sys.argv[2]))]
json.dump([(code, outcome(code)) for code in codes], sys.stdout)
