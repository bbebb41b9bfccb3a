"""Lists a command's options by topic."""

from typing import Any

from typer.core import TyperCommand

_OWN = "Main options"
# An option that is in no topic is one of the command's own, which come first.
_TOPICS = {
    "Fine-tuning": "farm_lambda narrow learning_rate batch_size accumulation max_length",
    "Columns": "text vector label protected continuous weight keep twin",
    "Predictions": "prediction baseline_prediction threshold positive regression",
    "Groups": "unknown group_separator share_threshold min_group",
    "Files and splits": "test split split_by join encoding packed_bits seed",
    "Chat models and functions": "prompt answers function",
    "Identity terms": "terms templates sentences kind quote_texts",
    "Search": "id queries qrels swap similarity query_prompt document_prompt",
    "Running the model": "device half_precision trust_remote_code",
    "Limits": "max_leakage max_gap max_fpr_gap min_impact_ratio max_loss max_flips "
    "max_excess_flips allow_missing",
}
_TOPIC_OF = {name: topic for topic, names in _TOPICS.items() for name in names.split()}


class CommandWithTopics(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {topic: [] for topic in (_OWN, *_TOPICS)}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                topic = _OWN if parameter.required else _TOPIC_OF.get(str(parameter.name), _OWN)
                sections[topic].append(record)
        for topic, records in sections.items():
            if records:
                with formatter.section(topic):
                    formatter.write_dl(records)
