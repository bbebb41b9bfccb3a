"""Saves the LoRA adapter of a merged model beside it, for the model that it was trained on."""

from pathlib import Path
from typing import Any

from ..errors import tell
from ..running.lora import save_adapter
from ..running.questions import PromptedName
from .cards import hub_name, public_name, rendered

ADAPTER = "adapter"


def save_adapter_for(base: str, adapter: Any, folder: Path) -> None:
    """Write `folder/adapter`. That of a prompted model is for the chat model itself."""
    is_for_chat, path = isinstance(base, PromptedName), folder / ADAPTER
    name = hub_name(base) or f"./{public_name(base)}"  # no path of the user's machine
    save_adapter(adapter, path, str(name), "CAUSAL_LM" if is_for_chat else None)
    facts = {"base_model": public_name(base), "is_for_chat": is_for_chat}
    (path / "README.md").write_text(rendered("hub/templates/adapter.md.jinja", **facts), "utf-8")
    tell(f"The adapter for {public_name(base)} goes into the output's folder {ADAPTER}.")
