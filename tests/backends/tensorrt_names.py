"""Prints, as JSON, each TensorRT name in our source and whether the module given as argument has it.

Names are those reached from `trt` or `tensorrt`, from a variable annotated with one of their classes, and, in a
subclass of their classes, the public attributes that it sets and the methods that it defines.
"""

import ast
import importlib
import json
import sys
from functools import reduce
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "edgehelmet"
MODULES = ("trt", "tensorrt", "self._trt")


def dotted(node):
    """`trt.A.b` as "A.b"; None for anything else."""
    text = node.value if isinstance(node, ast.Constant) else ast.unparse(node)
    prefix = next((f"{module}." for module in MODULES if str(text).startswith(f"{module}.")), None)
    return text.removeprefix(prefix) if prefix and text.replace(".", "_").isidentifier() else None


def names_in(tree, skipped):
    """Yields tuples of dotted names, of which one has to exist."""
    for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and node not in skipped):
        nodes = list(ast.walk(function))
        types = {node.arg: dotted(node.annotation) for node in nodes if isinstance(node, ast.arg) and node.annotation}
        types |= {
            ast.unparse(node.target): dotted(node.annotation) for node in nodes if isinstance(node, ast.AnnAssign)
        }
        yield from ((name,) for name in types.values() if name)
        for node in (node for node in nodes if isinstance(node, ast.Attribute)):
            if name := dotted(node):
                yield (name,)
            elif owner := types.get(ast.unparse(node.value)):
                yield (f"{owner}.{node.attr}",)
    for subclass in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
        if bases := [name for name in map(dotted, subclass.bases) if name]:
            members = [node.name for node in subclass.body if isinstance(node, ast.FunctionDef)]
            members += [
                node.attr
                for node in ast.walk(subclass)
                if isinstance(getattr(node, "ctx", None), ast.Store) and isinstance(node, ast.Attribute)
            ]
            yield from (tuple(f"{base}.{member}" for base in bases) for member in members if not member.startswith("_"))


def main(module_name):
    module, rtx = importlib.import_module(module_name), "rtx" in module_name
    files = ["backends/tensorrt.py", "backends/tensorrt_builder.py"] + ([] if rtx else ["cuda/plugin.py"])
    wanted = (
        set()
        if rtx
        else {
            ("TensorFormat.LINEAR",),
            ("TensorFormat.HWC",),
            ("TensorFormat.HWC8",),
            ("DataType.HALF",),
            ("DataType.FLOAT",),
        }
    )
    for file in files:
        tree = ast.parse((PACKAGE / file).read_text())
        for_rtx = [node for node in ast.walk(tree) if "rtx" in str(getattr(node, "name", "")).lower()]
        wanted |= set(names_in(tree, [] if rtx else [each for node in for_rtx for each in ast.walk(node)]))
    missing = object()
    found = {
        " or ".join(names): any(
            reduce(lambda owner, part: getattr(owner, part, missing), name.split("."), module) is not missing
            for name in names
        )
        for names in wanted
    }
    print(json.dumps({"version": module.__version__, "names": found}))


if __name__ == "__main__":
    main(sys.argv[1])
