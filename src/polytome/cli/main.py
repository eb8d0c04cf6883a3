"""The commands' arguments. Each imports its work only when it runs, so that --help is instant."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from polytome.cli import console, process
from polytome.cli import options as o
from polytome.cli.options import check_outputs, option
from polytome.errors import InputError
from polytome.lazy import require_extra
from polytome.version import __version__

app = typer.Typer(
    help="Says which class, how sure, and when a person should look.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_GP, _IMAGES = "Gaussian process (--model gp)", "Images"
_SERVING = "fastapi", "uvicorn", "prometheus_client", "python_multipart", "filelock"
Columns = list[str] | None


@app.callback(invoke_without_command=True)
def _version(
    version: Annotated[bool, option(None, "Print the version.", "--version")] = False,
) -> None:
    if version:
        console.say(f"polytome {__version__}")
        raise typer.Exit


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(help="A new folder for its files.")] = Path(
        "polytome-demo"
    ),
) -> None:
    """Fit, report and predict on handwritten digits, with no download."""
    from polytome.cli import demo

    for arguments in demo.commands(folder):
        console.say(f"\n$ {console.command(*arguments)}")
        app([str(argument) for argument in arguments], standalone_mode=False)


@app.command()
def label(
    data: Annotated[
        Path,
        typer.Argument(
            metavar="DATA", help="A folder of photos, a table, or the folder of --save-doubtful."
        ),
    ],
    output: Annotated[
        Path, option(None, "The CSV of labels. A later run carries on from it.", "-o", "--output")
    ],
    model: Annotated[
        Path | None, option(None, "Start from this model's classes, guesses and settings.")
    ] = None,
    training: Annotated[
        list[Path] | None, option(None, "Also train on these labelled items.", metavar="DATA")
    ] = None,
    from_folders: Annotated[
        bool, option(None, "Take each photo's folder as its label.", "--from-folders")
    ] = False,
    host: o.Host = "127.0.0.1",
    port: o.Port = 8000,
    target: o.Target = None,
    text: Annotated[Columns, option("Columns", "Read a column as language.", metavar="COL")] = None,
    max_error: o.MaxError = None,
    max_miss: o.MaxMiss = None,
    costs: o.Costs = None,
    class_mix: o.ClassMix = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    header_row: o.HeaderRow = None,
    decimal: o.Decimal = None,
    date_order: o.DateOrder = None,
    missing: o.Missing = None,
) -> None:
    """Label photos, rows or text on a local page, and save a model from it."""
    settings = vars(o.read_options(locals())) | o.policy_settings(locals())
    settings |= {"target": target, "from_folders": from_folders} | ({"text": text} if text else {})
    check_outputs([output], [costs])
    require_extra("serve", *_SERVING)
    from polytome.cli.listening import listen
    from polytome.labelling import create_app

    def app_for(token: str | None) -> object:
        return create_app(data, output, model, token, training=training or (), **settings)

    listen(app_for, host, port, "Open {} in a browser to label. Ctrl-C stops, and loses nothing.")


@app.command()
def fit(
    data: o.Labelled,
    output: o.ModelOutput,
    model: Annotated[
        Literal["auto", "mlp", "gp", "deep_gp", "cnn"],
        option(None, "auto blends networks, GPs, trees and more."),
    ] = "auto",
    seed: Annotated[int, option(None, "The same seed gives the same model.", min=0)] = 0,
    folds: Annotated[int | None, option(None, "Members of each family; 5 or 10.")] = None,
    epochs: Annotated[float | None, option(None, "A network's passes over the data.")] = None,
    json: o.Json = False,
    time_limit: Annotated[
        float | None, option("Scale", "Return the best model so far by then.", metavar="SECONDS")
    ] = None,
    cluster: o.Cluster = None,
    target: o.Target = None,
    ignore: Annotated[Columns, option("Columns", "Leave a column out.", metavar="COL")] = None,
    categorical: Annotated[
        Columns, option("Columns", "Read a column as a category.", metavar="COL")
    ] = None,
    text: Annotated[Columns, option("Columns", "Read a column as language.", metavar="COL")] = None,
    text_encoder: Annotated[
        str | None,
        option("Columns", "Also read text with this pretrained sentence encoder.", metavar="NAME"),
    ] = None,
    time: Annotated[
        str | None, option("Columns", "The column that orders the rows in time.", metavar="COL")
    ] = None,
    group: o.Group = None,
    weight: o.Weight = None,
    use: Annotated[
        Columns,
        option("Columns", "Use as it is a column that looks like an id or a code.", metavar="COL"),
    ] = None,
    max_error: o.MaxError = None,
    max_miss: o.MaxMiss = None,
    costs: o.Costs = None,
    class_mix: o.ClassMix = None,
    coverage: o.Coverage = None,
    per_class_coverage: o.PerClassCoverage = None,
    unknown_rate: o.UnknownRate = None,
    report: o.Report = None,
    suspects: o.Suspects = None,
    out_of_fold: Annotated[Path | None, option("Findings", "Write those predictions here.")] = None,
    kernel: Annotated[
        Literal["matern12", "matern32", "matern52", "squared_exponential"] | None,
        option(_GP, "matern52 by default."),
    ] = None,
    likelihood: Annotated[
        Literal["softmax", "robustmax", "bernoulli"] | None, option(_GP, "softmax by default.")
    ] = None,
    inducing: Annotated[int | None, option(_GP, "The number of inducing points.")] = None,
    inducing_method: Annotated[
        Literal["sample", "kmeans", "greedy"] | None,
        option(_GP, "How to place them; sample by default."),
    ] = None,
    inference: Annotated[
        Literal["eigenbasis", "natural", "lbfgs", "adam", "mcmc"] | None,
        option(_GP, "Chosen from the likelihood by default."),
    ] = None,
    no_calibration: Annotated[
        bool, option(_GP, "With --folds 1, gives exactly one GP.", "--no-calibration")
    ] = False,
    features: Annotated[
        list[str] | None,
        option(_IMAGES, "backbone, colour, pixels or autoencoder. Repeatable.", metavar="NAME"),
    ] = None,
    backbone: Annotated[str | None, option(_IMAGES, "A hub name, or a folder of weights.")] = None,
    image_size: Annotated[int | None, option(_IMAGES, "The side, in pixels, to resize to.")] = None,
    fine_tune: Annotated[
        bool | None,
        option(_IMAGES, "Train the backbone too. By default, given a GPU or time to spare."),
    ] = None,
    image: Annotated[
        Columns, option(_IMAGES, "A table's column of photos' paths. Repeatable.", metavar="COL")
    ] = None,
    region: Annotated[
        str | None,
        option(_IMAGES, "The part to look at: LEFT,TOP,RIGHT,BOTTOM.", metavar="EDGES"),
    ] = None,
    unlabelled: Annotated[Path | None, option(_IMAGES, "More images for the autoencoder.")] = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    header_row: o.HeaderRow = None,
    decimal: o.Decimal = None,
    date_order: o.DateOrder = None,
    missing: o.Missing = None,
) -> None:
    """Train a model on a labelled table, on folders of photos, or on a table of photos."""
    given = dict(locals())
    reading, policy = o.read_options(given), o.policy_settings(given)
    folders = [Path(name) for name in (backbone, text_encoder) if name]
    weights = [*folders, *(folder / "model.safetensors" for folder in folders)]
    check_outputs([output, report, suspects, out_of_fold], [*data, *weights, costs])
    from polytome.cli import fit

    request = fit.Request(**{name: given[name] for name in fit.Request._fields})
    fit.run(request, reading, policy)


@app.command()
def predict(
    model: o.Model,
    data: o.Unlabelled,
    output: Annotated[
        Path | None, option(None, "The CSV to write; else standard output.", "-o", "--output")
    ] = None,
    keep: Annotated[
        Columns, option(None, "Carry a column through to the output.", metavar="COL")
    ] = None,
    uncertainty: Annotated[
        bool,
        option(
            None, "Add how much doubt is from overlap, and from too little data.", "--uncertainty"
        ),
    ] = False,
    sort_into: Annotated[Path | None, option(None, "Copy images into a folder per class.")] = None,
    verbatim: Annotated[
        bool, option(None, "Do not guard text such as =1+1 from spreadsheets.", "--verbatim")
    ] = False,
    cluster: o.Cluster = None,
    max_error: o.MaxError = None,
    max_miss: o.MaxMiss = None,
    costs: o.Costs = None,
    class_mix: o.ClassMix = None,
    coverage: o.Coverage = None,
    per_class_coverage: o.PerClassCoverage = None,
    unknown_rate: o.UnknownRate = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    header_row: o.HeaderRow = None,
    decimal: o.Decimal = None,
    date_order: o.DateOrder = None,
    missing: o.Missing = None,
) -> None:
    """Write each item's class, confidence and decision as CSV."""
    reading, policy = o.read_options(locals()), o.policy_settings(locals())
    check_outputs([output], [model, data, costs])
    from polytome.cli import predict

    how = keep or [], uncertainty, sort_into, verbatim
    predict.run(model, data, output, *how, reading, policy, cluster)


@app.command()
def explain(
    model: o.Model,
    data: o.Unlabelled,
    output: Annotated[
        Path | None, option(None, "A page (.html) or a CSV; else it prints.", "-o", "--output")
    ] = None,
    training: Annotated[
        list[Path] | None,
        option(None, "Also show the most similar of these labelled items.", metavar="DATA"),
    ] = None,
    doubtful: Annotated[bool, option(None, "Only unsure and unknown items.", "--doubtful")] = False,
    limit: Annotated[
        int | None, option(None, "The most items: 10 printed, 50 on a page, all in a CSV.", min=1)
    ] = None,
    target: o.Target = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    header_row: o.HeaderRow = None,
    decimal: o.Decimal = None,
    date_order: o.DateOrder = None,
    missing: o.Missing = None,
) -> None:
    """Say which columns, words or parts of a photo led to each answer."""
    reading = o.read_options(locals())
    check_outputs([output], [model, data, *(training or ())])
    from polytome.cli import explain

    explain.run(model, data, output, training, target, doubtful, limit, reading)


@app.command()
def evaluate(
    model: o.Model,
    data: o.Labelled,
    json: o.Json = False,
    report: o.Report = None,
    suspects: o.Suspects = None,
    target: o.Target = None,
    group: o.Group = None,
    max_error: o.MaxError = None,
    max_miss: o.MaxMiss = None,
    costs: o.Costs = None,
    class_mix: o.ClassMix = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    header_row: o.HeaderRow = None,
    decimal: o.Decimal = None,
    date_order: o.DateOrder = None,
    missing: o.Missing = None,
) -> None:
    """Score a model on labelled data, and check its promises."""
    reading, policy = o.read_options(locals()), o.policy_settings(locals())
    check_outputs([report, suspects], [model, *data, costs])
    from polytome.cli import evaluate, loading

    fitted = loading.load_classifier(model)
    labelled = loading.LabelledPaths(data, reading, target, fitted, None, group)
    evaluate.run(fitted, labelled, json, report, suspects, policy)


@app.command()
def calibrate(
    model: o.Model,
    data: o.Labelled,
    output: o.ModelOutput,
    report: Annotated[
        Path | None, option(None, "Write a one-page certificate here, as HTML.")
    ] = None,
    target: o.Target = None,
    group: o.Group = None,
    weight: o.Weight = None,
    max_error: o.MaxError = None,
    max_miss: o.MaxMiss = None,
    costs: o.Costs = None,
    class_mix: o.ClassMix = None,
    coverage: o.Coverage = None,
    per_class_coverage: o.PerClassCoverage = None,
    unknown_rate: o.UnknownRate = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    header_row: o.HeaderRow = None,
    decimal: o.Decimal = None,
    date_order: o.DateOrder = None,
    missing: o.Missing = None,
) -> None:
    """Certify a model's promises on fresh labelled data from where it runs."""
    reading, policy = o.read_options(locals()), o.policy_settings(locals())
    check_outputs([output, report], [model, *data, costs])
    from polytome.cli import calibrate, loading

    fitted = loading.load_classifier(model)
    labelled = loading.LabelledPaths(data, reading, target, fitted, weight, group)
    calibrate.run(fitted, labelled, output, report, policy)


@app.command()
def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The model in use.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The model that would replace it.")],
    data: o.Labelled,
    json: o.Json = False,
    report: o.Report = None,
    target: o.Target = None,
    group: o.Group = None,
    costs: o.Costs = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    header_row: o.HeaderRow = None,
    decimal: o.Decimal = None,
    date_order: o.DateOrder = None,
    missing: o.Missing = None,
) -> None:
    """Say whether NEW is better. Exits with 0 if it is as good, 1 if not, and 3 if unsure."""
    reading = o.read_options(locals())
    check_outputs([report], [old, new, *data, costs])
    from polytome.cli import compare, loading

    labelled = loading.LabelledPaths(data, reading, target, None, None, group)
    raise typer.Exit(compare.run(old, new, labelled, json, report, costs))


@app.command()
def inspect(model: o.Model, json: o.Json = False) -> None:
    """Say what a model reads, how it was trained and what it promises."""
    from polytome.cli import inspect

    inspect.run(model, json)


@app.command()
def export(
    model: o.Model, output: Annotated[Path, option(None, "The file to write.", "-o", "--output")]
) -> None:
    """Write the model as one ONNX file, checked in ONNX Runtime."""
    check_outputs([output], [model])
    require_extra("onnx", "jax2onnx", "onnxruntime")
    from polytome.cli.loading import load_classifier
    from polytome.export import export_onnx

    check = export_onnx(load_classifier(model), output)
    console.say(
        f"Saved {console.plain(output)}. On {check.items} test inputs, ONNX Runtime gave the same "
        f"decisions, and probabilities within {check.largest_difference:.0e}."
    )


@app.command()
def serve(
    model: o.Model,
    host: o.Host = "127.0.0.1",
    port: o.Port = 8000,
    save_doubtful: Annotated[
        Path | None, option(None, "Keep unsure and unknown inputs here.", metavar="DIR")
    ] = None,
    doubtful_megabytes: Annotated[
        float, option(None, "The most to keep; 500 by default.", min=0)
    ] = 500,
    decimal: o.Decimal = None,
    date_order: o.DateOrder = None,
    missing: o.Missing = None,
) -> None:
    """Answer predictions over HTTP, with a page to try them on."""
    require_extra("serve", *_SERVING)
    from polytome.cli.listening import listen
    from polytome.cli.loading import load_classifier
    from polytome.serve import create_app

    def app_for(token: str | None) -> object:
        keeping = save_doubtful, round(doubtful_megabytes * 1e6)
        reading: Any = {"decimal": decimal, "date_order": date_order, "missing": missing}
        return create_app(load_classifier(model), token, *keeping, **reading)

    listen(app_for, host, port, "Serving on {}")


@app.command()
def cache(clear: Annotated[bool, option(None, "Delete them.", "--clear")] = False) -> None:
    """Say where the features of photos are kept between runs, or delete them."""
    from polytome.runtime import feature_cache

    if clear:
        console.say(f"Deleted {feature_cache.clear_cache() / 1e6:,.0f} MB of photos' features.")
    elif not feature_cache.most_bytes():
        console.say("The cache is off, as POLYTOME_FEATURE_CACHE_MB is 0. --clear empties it.")
    elif (folder := feature_cache.folder()) is None:
        console.say("No features are kept, as there is no private folder for them.")
    else:
        used = sum(status.st_size for status in feature_cache.entries().values()) / 1e6
        most = feature_cache.most_bytes() / 1e6
        console.say(f"{console.plain(folder)} holds {used:,.0f} MB, of at most {most:,.0f} MB.")


def main() -> None:
    process.prepare()
    try:
        app(prog_name="polytome")
    except InputError as error:
        console.error(str(error))
        sys.exit(2)
    except OSError as error:
        console.error(f"{error.filename or 'Output'}: {error.strerror or error}.")
        # Python would flush standard output again at exit, and print a second failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(2)
    except MemoryError:
        console.error("Out of memory. Use fewer rows or columns, or a larger machine.")
        sys.exit(2)
