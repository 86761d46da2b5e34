"""The embeddings of a track's prompts: those that the caller gave, and those in the work folder."""

from ltxchain.model import embeds
from ltxchain.model.embeds import ConnectorEmbeds
from ltxchain.work.keys import Keys
from ltxchain.work.store import Store


class PromptStore:
    def __init__(self, store: Store, keys: Keys, given: ConnectorEmbeds | None) -> None:
        self._store = store
        self._keys = keys
        self._given = {given.prompt: given} if given else {}
        self._digests = {given.prompt: embeds.digest(given)} if given else {}

    def has(self, prompt: str) -> bool:
        return prompt in self._given or self._store.has_embeds(self._keys.prompt(prompt))

    def get(self, prompt: str) -> ConnectorEmbeds:
        return self._given.get(prompt) or self._store.embeds(self._keys.prompt(prompt))

    def put(self, encoded: ConnectorEmbeds) -> None:
        self._store.put_embeds(self._keys.prompt(encoded.prompt), encoded)

    def digest(self, prompt: str) -> str:
        if prompt not in self._digests:
            self._digests[prompt] = self._store.embeds_digest(self._keys.prompt(prompt))
        return self._digests[prompt]
