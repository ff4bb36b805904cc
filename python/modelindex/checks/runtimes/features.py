"""What a model may need beyond versions and operators: how a refusal names each, and how to do without it."""

from typing import NamedTuple


class Feature(NamedTuple):
    reason: str
    found: str
    remedy: str


EXPORT_AGAIN = "export the model again with the release that will load it"
RESAVE_LITE = "torch.jit.load(IN)._save_for_lite_interpreter(OUT)"
_PLAIN_TUPLES = "use plain tuples or dicts in the model, and export it again"
_RECORD_AGAIN = "generate the record again with the release that will read it"


def _syntax(what: str) -> Feature:
    return Feature("syntax", f"its TorchScript code uses {what}", EXPORT_AGAIN)


FEATURES = {
    "flatbuffer": Feature("format", "it is a flatbuffer", f"make it a zip with `{RESAVE_LITE}` in torch 1.13 or later"),
    "debug_string_table": Feature(
        "debug-records",
        "its debug records have the string table that torch writes from 1.12",
        "delete them from a copy with `zip -d MODEL '*.debug_pkl'`, which costs only the source lines in errors",
    ),
    "prepacked": Feature(
        "xnnpack",
        "optimize_for_mobile packed its weights for XNNPACK",
        "save the original module without optimize_for_mobile, or export it to ExecuTorch with the XNNPACK backend",
    ),
    "object_constants": Feature(
        "constants", "freezing or optimizing left objects, such as packed weights, among its constants", EXPORT_AGAIN
    ),
    "model_json": Feature(
        "format",
        "it has the model.json layout of torch 1.2 and earlier",
        "convert it with `torch.jit.load(IN).save(OUT)` in torch 1.10",
    ),
    "tensors_folder": Feature(
        "format",
        "it has the zip layout that only torch 1.4 wrote",
        "convert it with `torch.save(torch.load(IN), OUT)` in torch 1.4",
    ),
    "package": Feature("format", "it is a torch.package archive", "save the model with torch.save or torch.jit.save"),
    "export": Feature("format", "it is a torch.export program", "save the model as TorchScript"),
    "export_archive": Feature("format", "it has the .pt2 archive layout of torch 2.8 and later", EXPORT_AGAIN),
    "export_raw_weights": Feature("format", "it stores raw weights, as torch 2.9 and later do", EXPORT_AGAIN),
    "NoneType": _syntax("the type name NoneType, which torch writes from 1.9"),
    "Union": _syntax("a Union type"),
    "Await": _syntax("an Await type"),
    "Enum": _syntax("an Enum class"),
    "complex": _syntax("a complex number"),
    "__buffers__": _syntax("`__buffers__`, which torch writes from 1.6"),
    "named_tuple": Feature("type", "its bytecode uses a NamedTuple", _PLAIN_TUPLES),
    "undefined_class": Feature("type", "its bytecode uses a class that it does not define", _PLAIN_TUPLES),
    "torch_named_tuple": Feature(
        "type",
        "its bytecode uses one of torch's own named tuples, such as the PackedSequence of a scripted LSTM or GRU",
        "export the module that uses it with torch.jit.trace instead of torch.jit.script",
    ),
    "__forward_hooks__": _syntax("forward hooks"),
    "__forward_pre_hooks__": _syntax("forward pre-hooks"),
    "constant_buffer": Feature("format", "it keeps its constants in the program, not in a segment", EXPORT_AGAIN),
    "ptd_tensors": Feature("format", "its data is in the .ptd layout of ExecuTorch 0.6", EXPORT_AGAIN),
    "ptd_named_data": Feature("format", "its data is in the .ptd layout of ExecuTorch 0.7 and later", EXPORT_AGAIN),
    "etrecord_unnamed_nodes": Feature("format", "its graph nodes have no names, as before 1.0", _RECORD_AGAIN),
    "etrecord_named_nodes": Feature("format", "its graph nodes have names, as from 1.0", _RECORD_AGAIN),
    "etrecord_inputs": Feature("format", "it holds representative inputs", _RECORD_AGAIN),
    "etrecord_pickled_values": Feature("format", "its reference values are bare pickles", _RECORD_AGAIN),
    "etrecord_saved_values": Feature("format", "its reference values were written by torch.save", _RECORD_AGAIN),
    "pir_wide_pooling": Feature("format", "its pooling has 64-bit strides, as from Paddle 3.1", EXPORT_AGAIN),
    "pir": Feature(
        "format",
        "it is a PIR program, the JSON that Paddle writes from 3.0",
        "export it again with FLAGS_enable_pir_api=0 set, which writes a .pdmodel",
    ),
}

NEVER_LOADED = {
    "no_bytecode": Feature(
        "no-bytecode", "it is plain TorchScript, without bytecode", f"convert it with `{RESAVE_LITE}`"
    ),
    "enum_constant": Feature("type", "its bytecode holds an Enum value", "export it with integers in their place"),
    "no_source_code": Feature(
        "no-source-code", "its source code was stripped, which leaves only bytecode", "load it with the lite loader"
    ),
    "export_other_name": Feature(
        "format",
        "none of its programs is named `model`, the only name that torch.export.load looks for",
        "read it with torch.export.pt2_archive._package.load_pt2, or save each program with torch.export.save",
    ),
    "onednn_dialect": Feature(
        "format",
        "it was saved after the oneDNN passes, whose operators Paddle writes but does not read",
        "ship the model as it was before optimization: the predictor runs those passes when it loads",
    ),
    "old_identifier": Feature("format", "its file identifier is from before the first release", EXPORT_AGAIN),
    "etrecord_2023": Feature("format", "it is a record of 2023, from before the first release", _RECORD_AGAIN),
}
"""Needs that no release of the loader meets."""
