"""Works out which results a checkpoint settles.

A result settles with the first checkpoint of the root graph that holds it, or that follows the
subgraph which held it. Pending writes and a subgraph's own checkpoints settle nothing, because a
run that begins with new input discards them.
"""

from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata, CheckpointTuple

from settlement.integrations.langgraph.checkpoints import Checkpoints, thread_of
from settlement.integrations.langgraph.history import manifests_in, messages_in
from settlement.integrations.manifests import Manifest
from settlement.integrations.recent import Recent


def _held(thread: str, checkpoint: Checkpoint) -> set[Manifest]:
    # The other channels hold input and packets that are not yet part of the state.
    state = [v for k, v in checkpoint["channel_values"].items() if not k.startswith("__")]
    return manifests_in(messages_in(state), thread)


def _written(found: CheckpointTuple) -> set[Manifest]:
    writes = [value for _, _, value in found.pending_writes or ()]
    return manifests_in(messages_in(writes), thread_of(found.config))


class Admissions:
    """What one saver remembers of the receipts that are on their way into its threads."""

    def __init__(self) -> None:
        self._in_head = Recent[tuple[str, set[Manifest]]]()
        """By thread, its last stored checkpoint and what that holds, which spares a read."""
        self._in_writes = Recent[set[Manifest]]()
        """By checkpoint, what is in the writes that a resumed step will keep and not redo."""
        self._in_subgraphs = Recent[dict[str, set[Manifest]]]()
        """By thread, and by the root's checkpoint under which they ran."""

    def note_loaded(self, found: CheckpointTuple, *, begins_run: bool) -> None:
        if manifests := _written(found):
            self._in_writes.put(found.checkpoint["id"], manifests)
        if begins_run:  # A subgraph that is resumed stores what it holds again.
            self._in_subgraphs.pop(thread_of(found.config))

    def unsettled(self, thread: str, checkpoint_id: str) -> set[Manifest]:
        """What is outside the state of this step, but must not be offered to it again."""
        in_subgraphs = list((self._in_subgraphs.get(thread) or {}).values())
        return set().union(self._in_writes.get(checkpoint_id) or (), *in_subgraphs)

    def note_subgraph(self, thread: str, checkpoint: Checkpoint, root_id: str) -> None:
        if held := _held(thread, checkpoint):
            self._in_subgraphs.setdefault(thread, {}).setdefault(root_id, set()).update(held)

    async def due(
        self, place: Checkpoints, new: Checkpoint, metadata: CheckpointMetadata, parent: str | None
    ) -> set[Manifest]:
        """What a new checkpoint of the root graph adds to its parent."""
        thread, is_step = place.agent.name, metadata.get("source") == "loop"
        held = _held(thread, new)
        for root_id, manifests in list((self._in_subgraphs.get(thread) or {}).items()):
            if is_step and root_id < new["id"]:
                held |= manifests
        # A `DeltaChannel` is not in the checkpoint, which instead takes on its parent's writes.
        has_deltas = is_step and "counters_since_delta_snapshot" in metadata
        last_id, before = self._in_head.get(thread) or (None, set())
        if parent and (has_deltas or (held and parent != last_id)):
            found = await place.get(parent)
            held |= _written(found) if found and has_deltas else set()
            before = (before if parent == last_id else set()) | (
                _held(thread, found.checkpoint) if found else set()
            )
        elif parent != last_id:
            before = set()
        return held - before

    def note_stored(self, thread: str, checkpoint: Checkpoint, admitted: set[Manifest]) -> None:
        _, before = self._in_head.get(thread) or (None, set())
        in_subgraphs = self.unsettled(thread, "")
        settled = _held(thread, checkpoint) | (in_subgraphs & (before | admitted))
        self._in_head.put(thread, (checkpoint["id"], settled))
