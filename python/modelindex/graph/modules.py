"""The module tree of a model that has no graph to draw, from the dotted names of its tensors and from its classes."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from modelindex.errors import FormatError
from modelindex.formats import scan as scanner
from modelindex.formats.graph import Value
from modelindex.graph.flow import Flow, Vertex
from modelindex.schema import Artifact
from modelindex.storage import Target, open_model
from modelindex.stubs import Global, Object, PersistentId

_PICKLED_MODULES = ("torchscript", "torch_lite", "torch_checkpoint", "torch_legacy")
_DEEPEST = 64


@dataclass
class _Module:
    node: Vertex
    children: dict[str, "_Module"] = field(default_factory=dict)

    def at(self, path: list[str]) -> Vertex:
        module = self
        for part in path:
            if part not in module.children:
                name = f"{module.node.name}.{part}".removeprefix(".")
                module.children[part] = _Module(Vertex(part, "module", name, sources=[module.node]))
            module = module.children[part]
        return module.node

    def walk(self) -> Iterator[Vertex]:
        yield self.node
        numbered = all(name.isdecimal() for name in self.children)  # some formats store layer 10 before layer 2
        for name in sorted(self.children, key=lambda name: (len(name), name)) if numbered else self.children:
            yield from self.children[name].walk()


def module_tree(target: Target, model: Artifact) -> Flow:
    root = _Module(Vertex("model", "module"))
    if model.format in _PICKLED_MODULES:
        with suppress(FormatError):  # TorchScript before torch 1.3 has no data.pkl
            for path, class_name in _classes(scanner.load(open_model(target).source), [], set()):
                root.at(path).notes.append(class_name)
    for tensor in model.tensors:
        *path, name = (tensor.name or "").split(".", _DEEPEST)
        root.at(path).weights.append(Value(name, tensor.dtype, tensor.shape))
    return Flow(list(root.walk()), is_tree=True)


def _classes(value: object, path: list[str], seen: set[int]) -> Iterator[tuple[list[str], str]]:
    """A scripted module holds its children as attributes, and a pickled `nn.Module` in `_modules`."""
    match value:  # a legacy file saves a class with its source, as a persistent id
        case Object(Global() as kind) | Object(PersistentId(("module", Global() as kind, *_))) if id(value) not in seen:
            pass
        case _:
            return
    state = value.state if isinstance(value.state, dict) else {}
    scripted = kind.module.partition(".")[0] == "__torch__"
    children = state if scripted else state.get("_modules")
    if isinstance(children, dict) and len(path) < _DEEPEST:
        seen.add(id(value))
        yield path, kind.name
        for name, child in children.items():
            yield from _classes(child, [*path, str(name)], seen)
