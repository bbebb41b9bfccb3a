"""Reads `--prompt` and `--answers`, which make a chat model a classifier."""

from ...errors import InputError
from ...io.opening import open_text, readable
from ...running.questions import PromptedName, Question
from ..requests import PromptOptions


def prompted(model: str | None, options: PromptOptions, encoding: str | None) -> PromptedName:
    if not (model and options.prompt and options.answers):
        raise InputError(
            "A chat model needs all three of --model NAME, --prompt FILE and --answers No,Yes."
        )
    if not options.prompt.is_file():
        raise InputError(
            f"There is no file {str(options.prompt)[:60]!r}. Save the prompt in a text file, and "
            "pass that file's name to --prompt."
        )
    with readable(options.prompt.name), open_text(options.prompt, encoding) as file:
        prompt = "\n".join(file.read().splitlines()).strip()
    return PromptedName(model, Question.read(prompt, options.answers))
