"""Findings about a model: in words, as plots and as one HTML page."""

from typing import TYPE_CHECKING

from polytome.lazy import lazy_names
from polytome.report.comparing import compare
from polytome.report.comparison import Comparison
from polytome.report.evaluation import evaluate, evaluate_batches, out_of_fold
from polytome.report.findings import Findings

if TYPE_CHECKING:
    from polytome.report.certificate import write_certificate
    from polytome.report.page import write_comparison, write_report
    from polytome.report.plots import (
        plot_confusion,
        plot_error_curve,
        plot_importance,
        plot_reliability,
        plot_training,
    )
    from polytome.report.uncertainty import plot_uncertainty

__all__ = [
    "Comparison",
    "Findings",
    "compare",
    "evaluate",
    "evaluate_batches",
    "out_of_fold",
    "plot_confusion",
    "plot_error_curve",
    "plot_importance",
    "plot_reliability",
    "plot_training",
    "plot_uncertainty",
    "write_certificate",
    "write_comparison",
    "write_report",
]
__getattr__ = lazy_names(
    __name__,
    {
        "certificate": ("write_certificate",),
        "page": ("write_comparison", "write_report"),
        "plots": tuple(n for n in __all__ if n.startswith("plot_") and n != "plot_uncertainty"),
        "uncertainty": ("plot_uncertainty",),
    },
)
