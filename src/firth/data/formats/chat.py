"""Chat transcripts. The assistant's last turn is the label, and the user's before it the text."""

from collections.abc import Iterable, Iterator

from firth.core.errors import FirthError
from firth.data.table import Cell, Record, Records

_KEYS = ("messages", "conversations", "conversation")
_USER, _ASSISTANT = ("user", "human"), ("assistant", "gpt", "model")


def matches(records: list[Record]) -> bool:
    return "text" not in records[0] and any(role in _USER for role, _ in _turns(records[0]))


def reshaped(runs: Iterable[Records], name: str) -> Iterator[Records]:
    return ([(n, _row(chat, f"{name}, record {n:,}")) for n, chat in run] for run in runs)


def _row(chat: Record, place: str) -> Record:
    texts: list[str] = []
    answer = None
    for role, content in _turns(chat):
        if role in _USER:  # earlier exchanges are examples in a prompt
            texts, answer = [*texts, content] if answer is None else [content], None
        elif role in _ASSISTANT:
            answer = content
    if not texts:
        raise FirthError(f"{place} has no turn by the user. Add one, or remove the record.")
    rest = {key: value for key, value in chat.items() if key not in _KEYS}
    return {"text": "\n".join(texts), "label": answer} | rest


def _turns(chat: Record) -> list[tuple[Cell, str]]:
    """List roles and contents, under OpenAI's names for them or ShareGPT's."""
    turns: list[Cell] = next((chat[key] for key in _KEYS if isinstance(chat.get(key), list)), [])
    return [
        (turn.get("role", turn.get("from")), _text(turn.get("content", turn.get("value"))))
        for turn in turns
        if isinstance(turn, dict)
    ]


def _text(content: Cell) -> str:
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    return _text(content.get("text")) if isinstance(content, dict) else str(content or "")
