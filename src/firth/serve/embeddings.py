"""An encoder's vectors in the form of OpenAI's `/v1/embeddings`."""

import base64
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from firth.core.model import Facts
from firth.serve.limits import Refusal

PATH = "/v1/embeddings"


class Embeddings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    input: str | list[str]
    model: str = ""  # a server has one model, whatever a client calls it
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = None
    user: str | None = None

    @property
    def texts(self) -> list[str]:
        return [self.input] if isinstance(self.input, str) else self.input

    def reply(self, vectors: list[Any], kind: str) -> Facts:
        if vectors and self.dimensions not in (None, len(vectors[0])):
            raise Refusal(422, f"The vectors have {len(vectors[0])} dimensions. Leave that out.")
        if self.encoding_format == "base64":
            vectors = [base64.b64encode(np.array(x, "<f4").tobytes()).decode() for x in vectors]
        words = sum(len(text.split()) for text in self.texts)
        return {
            "object": "list",
            "model": self.model or kind,
            "data": [
                {"object": "embedding", "index": i, "embedding": x} for i, x in enumerate(vectors)
            ],
            "usage": {"prompt_tokens": words, "total_tokens": words},
        }
