"""farm-hf: remove a protected attribute from representations, and show how much is left.

Names are imported on first use, so that importing this package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.4.0"

_MODULES = {
    "rate.balanced": ("balanced_gap",),
    "rate.coding": ("coding_rate", "group_coding_rate", "kernel_coding_rate"),
    "rate.objectives": ("constrained_objective", "rate_gap", "unconstrained_objective"),
    "models": (
        "BertForFaRMClassification",
        "BertForFaRMConfig",
        "FaRMClassifierConfig",
        "FaRMConstrainedConfig",
        "FaRMConstrainedModel",
        "FaRMDebiasingHead",
        "FaRMForSequenceClassification",
        "FaRMHeadConfig",
    ),
    "data.swaps": ("swap_words",),
    "auditing.audit": ("audit",),
    "search.audit": ("audit_search",),
    "auditing.paper_gaps": ("demographic_parity", "tpr_gap"),
    "auditing.probes.mdl": ("mdl",),
    "report.report": ("AuditReport",),
    "metrics": ("metric_path",),
    "decisions.classifier": ("FaRMClassifier",),
    "erasure.eraser": ("FaRMEraser",),
    "running.answers": ("answer_classifier",),
    "language.adapter": ("erasing_adapter",),
    "terms.counterfactual": ("counterfactual_adapter",),
    "terms.identity": ("identity_terms",),
    "terms.audit": ("audit_terms",),
    "language.audit": ("AdapterReport", "audit_adapter"),
    "training.arguments": ("FaRMTrainingArguments",),
    "training.trainer": ("FaRMMixin", "FaRMTrainer"),
    "erasure.compare": ("compare",),
    "erasure.comparison": ("Comparison",),
    "errors": ("FaRMWarning", "InputError"),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)
# These need the extra "trl". They stay out of `__all__`, so that `import *` works without it.
_HOMES |= dict.fromkeys(("FaRMRewardConfig", "FaRMRewardTrainer"), "rewards.trainer")

if TYPE_CHECKING:
    from .auditing.audit import audit
    from .auditing.paper_gaps import demographic_parity, tpr_gap
    from .auditing.probes.mdl import mdl
    from .data.swaps import swap_words
    from .decisions.classifier import FaRMClassifier
    from .erasure.compare import compare
    from .erasure.comparison import Comparison
    from .erasure.eraser import FaRMEraser
    from .errors import FaRMWarning, InputError
    from .language.adapter import erasing_adapter
    from .language.audit import AdapterReport, audit_adapter
    from .metrics import metric_path
    from .models import (
        BertForFaRMClassification,
        BertForFaRMConfig,
        FaRMClassifierConfig,
        FaRMConstrainedConfig,
        FaRMConstrainedModel,
        FaRMDebiasingHead,
        FaRMForSequenceClassification,
        FaRMHeadConfig,
    )
    from .rate.balanced import balanced_gap
    from .rate.coding import coding_rate, group_coding_rate, kernel_coding_rate
    from .rate.objectives import constrained_objective, rate_gap, unconstrained_objective
    from .report.report import AuditReport
    from .rewards.trainer import FaRMRewardConfig, FaRMRewardTrainer
    from .running.answers import answer_classifier
    from .search.audit import audit_search
    from .terms.audit import audit_terms
    from .terms.counterfactual import counterfactual_adapter
    from .terms.identity import identity_terms
    from .training.arguments import FaRMTrainingArguments
    from .training.trainer import FaRMMixin, FaRMTrainer


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
