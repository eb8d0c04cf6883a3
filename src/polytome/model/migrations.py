"""Older files' descriptions, rewritten one format at a time into today's.

A migration works on JSON, and knows tags and stored names, not classes. Once its format is
released, what it writes must never change.
"""

from typing import Any

from polytome.decisions.promise import make_promise
from polytome.runtime.archive import OWN, Arrays, Migration, Tags, rebuilt

Node = dict[str, Any]

# Format 1 called each record by its class's name. Those that `_classifier` takes apart are absent.
_TAGS_OF_FORMAT_1 = {
    "Training": "model.training", "Layout": "model.layout", "Ensemble": "model.ensemble",
    "Novelty": "model.novelty", "Blend": "model.blend", "Policy": "decisions.policy",
    "Evidence": "decisions.evidence", "Thresholds": "decisions.thresholds",
    "ImageEncoder": "encoder.photos", "Scaling": "photo.scaling", "Colour": "photo.colour",
    "Pixels": "photo.pixels", "Code": "photo.code", "Backbone": "photo.backbone",
    "Dense": "nn.dense", "Convolution": "nn.convolution", "MLP": "nn.mlp", "Ramps": "nn.mlp.ramps",
    "Settings": "nn.mlp.settings", "ConvNet": "nn.convnet", "CodeNetwork": "nn.autoencoder",
    "VisionTransformer": "nn.vit", "TransformerBlock": "nn.vit.block", "LayerNorm": "nn.vit.norm",
    "ResNet": "nn.resnet", "ResidualBlock": "nn.resnet.block", "GPMember": "gp.member",
    "Space": "gp.member.space", "SVGP": "gp.svgp", "Draws": "gp.draws", "PosteriorMean": "gp.mean",
    "Parameter": "gp.parameter", "Fit": "gp.fit", "Sampled": "gp.sampled",
    "SquaredExponential": "kernel.squared_exponential", "Matern12": "kernel.matern12",
    "Matern32": "kernel.matern32", "Matern52": "kernel.matern52", "White": "kernel.white",
    "Linear": "kernel.linear", "Sum": "kernel.sum", "Product": "kernel.product",
    "Softmax": "likelihood.softmax", "RobustMax": "likelihood.robustmax",
    "Bernoulli": "likelihood.bernoulli", "Identity": "transform.identity",
    "Softplus": "transform.softplus", "Sigmoid": "transform.sigmoid",
    "LowerTriangular": "transform.lower_triangular", "Normal": "prior.normal",
    "LogNormal": "prior.log_normal", "Gamma": "prior.gamma", "Beta": "prior.beta",
}  # fmt: skip
_CATEGORY_FIELDS = ("entry_column", "entry_start", "entry_values", "embedded")
_TWO_VALUED = 2


def _record(tag: str, /, **fields: Any) -> Node:
    return {"type": tag, "fields": fields}


def _tuple(items: Any) -> Node:
    return {"tuple": list(items)}


def _tagged(node: Any, tags: Tags) -> Any:
    if isinstance(node, list):
        return [_tagged(item, tags) for item in node]
    match node:
        case {"type": name, "fields": fields}:
            # A user's class took the place of one of Polytome's with the same name.
            own = OWN + name in tags.classes or name not in _TAGS_OF_FORMAT_1
            tag = OWN + name if own else _TAGS_OF_FORMAT_1[name]
            return _record(tag, **{key: _tagged(value, tags) for key, value in fields.items()})
        case {"tuple": items} | {"dict": items}:
            return dict.fromkeys(node, _tagged(items, tags))
    return node


def _settings(estimator: Node, tags: Tags) -> Node:
    parameters = [
        [name, _settings(value, tags)]
        if name == "classifier" and isinstance(value, dict)
        else [name, _tagged(value, tags)]
        for name, value in estimator["fields"].items()
    ]
    return _record("model.settings", name=estimator["type"], parameters={"dict": parameters})


def _column(fields: Node, is_flag: bool) -> Node:
    """The decimal mark, the currency and `--missing` were not stored, and stay unknown."""
    conventions = {
        "number": {"unit": fields["convention"], "is_flag": is_flag},
        "boolean": {},
        "date": {"order": fields["convention"]},
        "category": {"vocabulary": fields["vocabulary"]},
    }
    return _record(f"input.{fields['kind']}", name=fields["name"], **conventions[fields["kind"]])


def _table_inputs(schema: Node, encoder: Node, roles: Any) -> tuple[Node, list[Node]]:
    """One encoder held numbers and categories, whose features came in that order."""
    columns = [column["fields"] for column in schema["columns"]["tuple"]]
    numbers = [place for place, column in enumerate(columns) if column["kind"] != "category"]
    categories = [place for place, column in enumerate(columns) if column["kind"] == "category"]
    flags = {place for place, role in zip(numbers, roles, strict=False) if role == _TWO_VALUED}
    inputs = _tuple(_column(column, place in flags) for place, column in enumerate(columns))
    blocks = _tuple(_tuple(block) for block in (numbers, categories) if block)
    for_numbers = {name: value for name, value in encoder.items() if name not in _CATEGORY_FIELDS}
    for_categories = {name: encoder[name] for name in _CATEGORY_FIELDS}
    encoders = [_record("encoder.numbers", **for_numbers)] * bool(numbers)
    encoders += [_record("encoder.categories", **for_categories)] * bool(categories)
    return _record("model.schema", **schema | {"columns": inputs, "blocks": blocks}), encoders


def _photo_schema(form: Node) -> Node:
    columns, blocks = _tuple([_record("input.photo", name="image", **form)]), _tuple([_tuple([0])])
    return _record(
        "model.schema", columns=columns, blocks=blocks, all_names=_tuple(["image"]), named=True
    )


def _promise(model: Node, policy: Node, thresholds: Node, arrays: Arrays, tags: Tags) -> Node:
    """The thresholds are the stored ones. Only the words about them were worked out on loading."""
    parts = (rebuilt(node, arrays, tags) for node in (model["evidence"], policy, model["classes"]))
    worded = make_promise(*parts)
    kinds = ("error_notes", "coverage_notes", "novelty_notes")
    notes = {name: _tuple(getattr(worded, name)) for name in kinds}
    stored = {"policy": policy, "max_error": worded.max_error, "thresholds": thresholds}
    return _record("decisions.promise", **stored, **notes)


def _classifier(saved: Node, arrays: Arrays, tags: Tags) -> Node:
    model = dict(saved["fitted"]["fields"])
    predictor, schema = dict(model.pop("predictor")["fields"]), model.pop("schema")
    encoder = predictor.pop("encoder")
    model, predictor = ({k: _tagged(v, tags) for k, v in p.items()} for p in (model, predictor))
    if schema["type"] == "ImageFormat":
        schema, encoders = _photo_schema(schema["fields"]), [_tagged(encoder, tags)]
    else:
        roles = arrays[model["layout"]["fields"]["roles"]["array"]]
        schema, encoders = _table_inputs(schema["fields"], encoder["fields"], roles)
    promise = _promise(model, model.pop("policy"), predictor.pop("thresholds"), arrays, tags)
    return _record(
        "model",
        **model,
        schema=schema,
        predictor=_record("model.predictor", encoders=_tuple(encoders), **predictor),
        promise=promise,
        settings=_settings(saved["estimator"], tags),
    )


def _from_format_1(root: Node, arrays: Arrays, tags: Tags) -> Node:
    if root["type"] == "SavedClassifier":
        return _classifier(root["fields"], arrays, tags)
    return _tagged(root, tags)


MIGRATIONS: tuple[Migration, ...] = (_from_format_1,)
FORMAT_VERSION = len(MIGRATIONS) + 1
