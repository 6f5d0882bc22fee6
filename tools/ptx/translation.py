"""PTX as C++ for the emulation, one statement for each instruction. Every register holds 64 bits."""

import re
from pathlib import Path

TYPES = {
    "pred": "bool",
    **{f"b{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{f"{kind}{bits}": f"{kind}{bits}" for kind in "us" for bits in (8, 16, 32, 64)},
    **{name: name for name in ("f32", "f64")},
}
_RELATIONS = {"eq": "==", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPPOSITES = {"neu": "==", "geu": "<", "gtu": "<=", "leu": ">", "ltu": ">="}
_ROUNDINGS = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
FORMS = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in {"and": "&", "or": "|", "xor": "^"}.items()},
    **{f"{name}{mode}": f"{{0}} {sign} {{1}}" for name, sign in _ARITHMETIC.items() for mode in ("", ".rn")},
    **{f"setp.{name}": f"{{0}} {sign} {{1}}" for name, sign in _RELATIONS.items()},
    **{f"setp.{name}": f"!({{0}} {sign} {{1}})" for name, sign in _OPPOSITES.items()},
    **{f"cvt.{mode}": f"converted<T>(__builtin_{name}({{0}}), {{0}})" for mode, name in _ROUNDINGS.items()},
    **dict.fromkeys(["cvt", "cvt.rn"], "{0}"),
    **{f"atom.{name}": f"atomic{name.title()}({{0}}, {{1}})" for name in ("add", "min", "max", "and", "or", "xor")},
    **{f"shfl.sync.{way}": f"__shfl_{way}_sync(0, {{0}}, {{1}})" for way in ("up", "down")},
    "setp.ne": "{0} < {1} || {0} > {1}",
    "setp.equ": "!({0} < {1} || {0} > {1})",
    "setp.num": "{0} == {0} && {1} == {1}",
    "setp.nan": "{0} != {0} || {1} != {1}",
    "selp": "{2} != 0 ? {0} : {1}",
    "neg": "-{0}",
    "not": "{0} ^ (T)~0ull",
    "abs": "absolute({0})",
    "min": "least({0}, {1})",
    "max": "greatest({0}, {1})",
    "cvt.sat": "least(greatest({0}, (T)0), (T)1)",
    "copysign": "__builtin_copysign({1}, {0})",
    "sqrt.rn": "__builtin_sqrt({0})",
    "fma.rn": "fused({0}, {1}, {2})",
    "rcp.rn": "1 / {0}",
    # NVIDIA's fmod corrects these estimates. The exact quotient is one that they may give.
    "fma.rz": "fused_towards_zero({0}, {1}, {2})",
    "div.approx": "{0} / {1}",
    "rcp.approx.ftz": "flushed(1 / flushed({0}))",
    "div": "quotient({0}, {1})",
    "rem": "{0} - {1} * quotient({0}, {1})",
    "mul.lo": "{0} * {1}",
    "mad.lo": "{0} * {1} + {2}",
    "mul.hi": "(__int128){0} * {1} >> 8 * sizeof(T)",
    "mul.wide": "(u64){0} * (u64){1}",
    "mad.wide": "(u64){0} * (u64){1} + {raw[2]}",
    "shl": "(unsigned __int128){0} << least<u32>({raw[1]}, 64)",
    "shr": "(__int128){0} >> least<u32>({raw[1]}, 64)",
    "shf.l.wrap": "((u64){1} << 32 | {0}) << {2} % 32 >> 32",
    "shf.r.wrap": "((u64){1} << 32 | {0}) >> {2} % 32",
    "popc": "__builtin_popcountll({0})",
    "clz": "leading_zeros({0})",
    "bfind.shiftamt": "{0} ? leading_zeros({0}) : -1",
    "brev": "reversed({0})",
    "bfe": "extracted({0}, {1}, {2})",
    "bfi": "inserted({0}, {1}, {2}, {3})",
    "prmt": "permuted({0}, {1}, {2})",
    "dp2a.lo": "dot_of_two<T, S>({0}, {1}) + {2}",
    "atom.cas": "atomicCAS({0}, {1}, {2})",
    "shfl.sync.idx": "__shfl_sync(0, {0}, {1})",
    "shfl.sync.bfly": "__shfl_sync(0, {0}, threadIdx.x ^ {1})",
    "vote.sync.ballot": "__ballot_sync(0, {0})",
    "vote.sync.any": "__ballot_sync(0, {0}) != 0",
    "match.any.sync": "__match_any_sync(0, {0})",
}
"""By an instruction's name, without types and space. The result has its first type, T, and operands its last, S."""
_STATEMENTS = {
    "ret": "return;",
    "bra": "goto {0};",
    "membar.gl": "",
    "bar.sync": "__syncthreads();",
    "bar.warp.sync": "__syncwarp();",
}
_SPECIAL = {"%tid.x": "threadIdx.x", "%ctaid.x": "blockIdx.x", "%ntid.x": "blockDim.x", "%nctaid.x": "gridDim.x"}
_IGNORED = {"global", "local", "shared", "param", "const", "volatile", "nc", "uni", "v2", "v4"}
_VARIABLE = re.compile(r"\.(global|const|local|shared) \.align (\d+) \.(\w+)\s+(\S+?)(?:\[(\d+)\])?(?: = (.*))?;")


def translate(ptx: str) -> str:
    lines, shared = [(Path(__file__).parent / "instructions.h").read_text(encoding="utf-8")], 0
    text = re.sub(r"(?ms)//.*?$|^\s*\.(loc|file|pragma|version|target|address_size|maxntid)\b.*?$|\.section.*", "", ptx)
    for piece in re.findall(r"\.visible \.entry[^)]*\)|[{}]|[$\w]+:|[^\s{}][^;]*;", text):
        if entry := re.match(r"\.visible \.entry (\w+)", piece):
            parameters = ", ".join(f"u64 {name}" for name in re.findall(r"\.param .*?(\w+_param_\d+)", piece))
            lines.append(f'extern "C" __global__ void {entry[1]}({parameters})')
        elif variable := _VARIABLE.search(piece):
            space, alignment, type_, name, count, values = variable.groups()
            if space == "shared":  # its addresses have 32 bits, so they count from the start of one block
                lines.append(f" enum {{ {name} = {shared} }};")
                shared += -(-int(count or 1) * int(type_[1:]) // 512) * 64
            else:
                initial = f" = {{({TYPES[type_]}){values}}}" if values and not count else f" = {values}" * bool(values)
                lines.append(f" alignas({alignment}) {TYPES[type_]} {name}[{count or 1}]{initial};")
        elif registers := re.match(r"\.reg\s+\.\w+\s+([^<;]+)(?:<(\d+)>)?", piece):
            stem, count = registers[1].replace("%", "_"), registers[2]
            lines.append(f" u64 {', '.join(f'{stem}{k}' for k in range(int(count))) if count else stem};")
        elif piece.endswith(";"):
            guard = re.match(r"@(!?)%(\w+)\s+", piece)
            statement = _statement(piece[guard.end() if guard else 0 : -1])
            lines.append(f" if ({guard[1]}_{guard[2]}) {statement}" if guard else f" {statement}")
        else:
            lines.append(f" {piece}{';' * piece.endswith(':')}")
    return "\n".join(lines)


def _raw(operand: str) -> str:
    """The bits of a register or a number, or the address of a variable."""
    if re.fullmatch(r"0[fd][0-9A-F]+", operand):
        return f"0x{operand[2:]}ull"
    return _SPECIAL.get(operand) or f"(u64){operand.replace('%', '_')}"


def _registers(operand: str) -> list[str]:
    """One, or those of a vector. A shuffle's second result is never read."""
    return operand.partition("|")[0].strip("{}").replace(" ", "").split(",")


def _statement(instruction: str) -> str:
    opcode, *operands = re.findall(r"\{[^}]*\}|\[[^\]]*\]|[^\s,]+", instruction)
    words = opcode.split(".")
    name = ".".join(word for word in words if word not in TYPES and word not in _IGNORED)
    if name in _STATEMENTS:
        return _STATEMENTS[name].format(*operands)
    types, base = [TYPES[word] for word in words if word in TYPES], "(u64)shared_memory" if "shared" in words else "0"

    def pointer(operand: str) -> str:
        address = _raw(operand.strip("[]"))
        return f"((T *)({base} + (u32)({address})))" if "shared" in words else f"((T *)({address}))"

    results = [register.replace("%", "_") for register in _registers(operands[0])]
    sources = [_raw(register) for register in _registers(operands[1])]
    if name == "st":
        body = " ".join(f"{pointer(operands[0])}[{k}] = as<T>({source});" for k, source in enumerate(sources))
    elif name == "ld":
        place = f"&{operands[1].strip('[]')}" if "param" in words else pointer(operands[1])
        body = f"T *place = (T *){place}; " + " ".join(f"{to} = bits(place[{k}]);" for k, to in enumerate(results))
    elif name == "mov":  # which also packs and unpacks
        given, taken = (f"8 * sizeof(T) / {len(parts)}" for parts in (sources, results))
        whole = " | ".join(f"({source} & ~0ull >> (64 - {given})) << {k} * {given}" for k, source in enumerate(sources))
        body = " ".join(f"{to} = ({whole}) >> {k} * {taken};" for k, to in enumerate(results))
    elif name in ("cvta", "cvta.to"):
        body = f"{results[0]} = {sources[0]} {'-' if name == 'cvta.to' else '+'} {base};"
    elif name in FORMS:
        raw = [_raw(operand) for operand in operands[1:]]
        typed = [pointer(text) if text[0] == "[" else f"as<S>({_raw(text)})" for text in operands[1:]]
        value = FORMS[name].format(*typed, raw=raw)
        result = "bool" if words[0] == "setp" else "u64" if "wide" in words else "T"
        body = f"{results[0]} = {'bits' if name in ('selp', 'copysign') else 'computed'}(({result})({value}));"
    else:
        raise NotImplementedError(f"the PTX instruction {opcode} has no meaning in {__file__}")
    return f"{{ typedef {types[0]} T; typedef {types[-1]} S; {body} }}"
