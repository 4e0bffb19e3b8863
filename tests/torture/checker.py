"""Compares what each process was told with what the transcripts hold.

It imports nothing of the library and reads none of its tables.
"""

import json
from collections import Counter, defaultdict

from tests.support.helpers import sql
from tests.torture import records

OUTCOMES = {
    "bulk": {"succeeded"},
    "call": {"succeeded"},
    "retried": {"succeeded"},
    "retried-order": {"succeeded"},
    "single": {"succeeded", "lost"},
    "hurried": {"succeeded", "lost", "timed_out"},
    "unwanted": {"succeeded", "lost", "cancelled"},
    "command": {"succeeded", "lost", "failed"},
}
"""How each sort of work may end. A command fails if its supervisor cannot reach the database."""

FAULTS = ("lost", "doubled", "crossed", "hanging", "misinformed", "crashed")


class Checker:
    def __init__(self, url, directory):
        self.found = {fault: [] for fault in FAULTS}
        self.notes = defaultdict(list)
        for path in directory.glob("*.journal"):
            for note in records.whole(records.lines(path)):
                self.notes[note["what"]].append(note)
        self.messages = [
            (id, agent, json.loads(entries))
            for id, agent, entries in sql(url, "SELECT id, agent, entry FROM messages")
        ]
        for path in directory.glob("*.transcript"):
            self.messages += records.whole(records.lines(path))
        self.runs = Counter(
            name for name, _ in records.whole(records.lines(directory / "commands"))
        )
        self.asked = {}
        self.delivered, self.accepted = defaultdict(list), Counter()

    def check(self):
        """What went wrong, by kind of fault."""
        self._read_requests()
        self._read_transcripts()
        self._check_deliveries()
        self._check_receipts()
        self.found["doubled"] += [f"{name} ran {n} times" for name, n in self.runs.items() if n > 1]
        self.found["crashed"] += [note["error"] for note in self.notes["crashed"]]
        return self.found

    def figures(self):
        statuses = (status for _, status, _, _ in self._receipts())
        return {
            "invocations": len(self.asked),
            "sorts": Counter(sort for _, _, sort in self.asked.values()),
            "outcomes": Counter(
                e["outcome"] for found in self.delivered.values() for _, e in found
            ),
            "receipts": Counter(statuses),
            "errors survived": Counter(note["error"] for note in self.notes["survived"]),
            "stalled agents resumed": len(self.notes["resumed"]),
        }

    def _read_requests(self):
        ids, creations = {}, Counter()
        for note in self.notes["opened"]:
            for id, (key, created) in note["tasks"].items():
                request = note["agent"], key, note["sort"]
                creations[id] += created
                if self.asked.setdefault(id, request) != request:
                    self.found["crossed"].append(f"{id} is both {self.asked[id]} and {request}")
                if ids.setdefault(request, id) != id:
                    self.found["doubled"].append(f"{request} is both {ids[request]} and {id}")
        self.found["lost"] += [
            f"{id} was created {n} times" for id, n in creations.items() if n > 1
        ]

    def _read_transcripts(self):
        for _, agent, entries in self.messages:
            for entry in entries:
                if "call" in entry:
                    self.accepted[entry["call"]] += 1
                else:
                    self.delivered[entry["of"]].append((agent, entry))
        gone = {note["message"] for note in self.notes["stored"]} - {m[0] for m in self.messages}
        self.found["lost"] += [f"message {id} was committed and is gone" for id in gone]
        self.found["crossed"] += [
            f"nobody asked for {id}" for id in self.delivered.keys() - self.asked.keys()
        ]

    def _receipts(self):
        for note in self.notes["told"]:
            for id, (status, result_id) in note["answers"].items():
                yield id, status, result_id, note["by"]

    def _check_deliveries(self):
        ended = {id for id, *_ in self._receipts()}
        offered = {(id, note["by"]) for note in self.notes["offered"] for id in note["ids"]}
        for id, (agent, key, sort) in self.asked.items():
            name, found = f"{agent}/{key}", self.delivered.get(id, [])
            if not found:
                self.found["lost" if id in ended else "hanging"].append(f"{id} ({name})")
            if len(found) > 1 or self.accepted[id] > 1:
                self.found["doubled"].append(f"{id} ({name})")
            if found and sort == "call" and not self.accepted[id]:
                self.found["lost"].append(f"call {id} is not in its target's transcript")
            for holder, entry in found:
                value = entry["value"]
                if entry["outcome"] != "succeeded":
                    is_own = True
                elif sort == "command":
                    is_own = value["output"] == name and name in self.runs
                else:
                    is_own = value["for"] == name and (id, value["by"]) in offered
                if holder != agent or not is_own:
                    self.found["crossed"].append(f"{name} reached {holder} as {entry}")
                if entry["outcome"] not in OUTCOMES[sort]:
                    self.found["misinformed"].append(f"{name} cannot end as {entry}")

    def _check_receipts(self):
        """A producer is told `too_late` exactly when another's ending is the one delivered."""
        winners = Counter()
        for id, status, result_id, by in self._receipts():
            winners[id] += status == "accepted"
            for _, entry in self.delivered.get(id, []):
                if by is None:
                    won = entry["outcome"] == "cancelled"
                else:
                    won = entry["outcome"] == "succeeded" and entry["value"]["by"] == by
                if entry["id"] != result_id or won == (status == "too_late"):
                    self.found["misinformed"].append(f"{by} was told {status} of {entry}")
        self.found["misinformed"] += [
            f"{n} endings of {id} were accepted" for id, n in winners.items() if n > 1
        ]
