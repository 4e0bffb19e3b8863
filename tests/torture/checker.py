"""Compares what each process was told with what the database and the transcripts hold.

It imports nothing of the library.
"""

from collections import Counter, defaultdict

from tests.torture import records, stored

_CUT_SHORT = {"lost", "interrupted"}
OUTCOMES = {
    "handoff": {"succeeded", "failed", *_CUT_SHORT},
    "bulk": {"succeeded"},
    "call": {"succeeded"},
    "retried": {"succeeded"},
    "retried-order": {"succeeded"},
    "single": {"succeeded", *_CUT_SHORT},
    "hurried": {"succeeded", "timed_out", *_CUT_SHORT},
    "unwanted": {"succeeded", "cancelled", *_CUT_SHORT},
    "command": {"succeeded", "failed", "lost"},
}
"""How each sort of work may end. A handoff or a command fails on an error of the database's."""

FAULTS = ("lost", "doubled", "crossed", "hanging", "misinformed", "stuck", "crashed")

_ENDINGS = ("ResultProduced", "ResultLost")


class Checker:
    def __init__(self, url, directory):
        self.found = {fault: [] for fault in FAULTS}
        self.notes = defaultdict(list)
        for path in directory.glob("*.journal"):
            for note in records.whole(records.lines(path)):
                self.notes[note["what"]].append(note)
        self.messages = stored.messages(url)
        for path in directory.glob("*.transcript"):
            self.messages += records.whole(records.lines(path))
        self.runs = Counter(
            name for name, _ in records.whole(records.lines(directory / "commands"))
        )
        self.log = defaultdict(lambda: defaultdict(list))
        """The facts of each event, by topic and then by stream."""
        for stream, topic, facts in stored.events(url):
            self.log["Ended" if topic in _ENDINGS else topic][stream].append(facts)
        self.asked = {}
        self.delivered, self.accepted = defaultdict(list), Counter()

    def check(self):
        """What went wrong, by kind of fault."""
        self._read_requests()
        self._read_transcripts()
        self._check_opens()
        self._check_attempts_and_turns()
        self._check_receipts()
        self._check_deliveries()
        self.found["doubled"] += [f"{name} ran {n} times" for name, n in self.runs.items() if n > 1]
        for fault in ("stuck", "crashed"):
            self.found[fault] += [note["error"] for note in self.notes[fault]]
        return self.found

    def figures(self):
        deliveries = (entry for found in self.delivered.values() for _, _, entry in found)
        receipts = Counter(status for _, _, status, *_ in self._receipts())
        return {
            "acknowledged": {
                "results": receipts["accepted"],
                "repeats and late results": receipts.total() - receipts["accepted"],
                "invocations": len(self.asked),
                "attempts": len(self.notes["attempted"]),
                "progress notes": len(self.notes["progressed"]),
                "turns": len(self.notes["turn"]),
                "messages": len(self.notes["stored"]),
            },
            "sorts": Counter(sort for _, _, sort in self.asked.values()),
            "outcomes": Counter(entry["outcome"] for entry in deliveries),
            "errors survived": Counter(note["error"] for note in self.notes["survived"]),
            "harm seen": Counter(note["harm"] for note in self.notes["harmed"]),
        }

    def _receipts(self):
        for note in self.notes["told"]:
            for id, (status, result_id, outcome) in note["answers"].items():
                yield id, note["by"], status, result_id, outcome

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
        for message, agent, entries in self.messages:
            for entry in entries:
                if "call" in entry:
                    self.accepted[entry["call"]] += 1
                else:
                    self.delivered[entry["of"]].append((message, agent, entry))
        gone = {note["message"] for note in self.notes["stored"]} - {m[0] for m in self.messages}
        self.found["lost"] += [f"message {id} was committed and is gone" for id in gone]
        self.found["crossed"] += [
            f"nobody asked for {id}" for id in self.delivered.keys() - self.asked.keys()
        ]

    def _check_opens(self):
        for id, (agent, key, _) in self.asked.items():
            opened = [(facts["agent"], facts["key"]) for facts in self.log["Opened"][id]]
            if opened != [(agent, key)]:
                self.found["lost"].append(f"{id} was opened as {agent}/{key}; stored: {opened}")

    def _check_attempts_and_turns(self):
        lost = self.found["lost"]
        attempts = Counter((note["id"], note["number"]) for note in self.notes["attempted"])
        for (id, number), times in attempts.items():
            if times > 1 or number > len(self.log["AttemptStarted"][id]):
                lost.append(f"attempt {number} of {id} was granted and not stored")
        for id, count in Counter(note["id"] for note in self.notes["progressed"]).items():
            if count > len(self.log["ProgressNoted"][id]):
                lost.append(f"a progress note of {id} was acknowledged and not stored")
        turns = {facts["turn"] for found in self.log["TurnStarted"].values() for facts in found}
        lost += [
            f"turn {note['id']} was granted and not stored"
            for note in self.notes["turn"]
            if note["id"] not in turns
        ]

    def _check_receipts(self):
        """Each names the stored ending, and is `too_late` exactly if that is another's."""
        winners = Counter()
        for id, by, status, result_id, outcome in self._receipts():
            winners[id] += status == "accepted"
            endings = [facts.get("outcome", "lost") for facts in self.log["Ended"][id]]
            if endings != [outcome]:
                self.found["lost"].append(f"{id} was {status} as {outcome}; stored: {endings}")
            for _, _, entry in self.delivered.get(id, []):
                if by is None:
                    won = entry["outcome"] == "cancelled"
                else:
                    won = entry["outcome"] == "succeeded" and entry["value"]["by"] == by
                if entry["id"] != result_id or won == (status == "too_late"):
                    self.found["misinformed"].append(f"{by} was told {status} of {entry}")
        self.found["lost"] += [
            f"{n} endings of {id} were accepted" for id, n in winners.items() if n > 1
        ]

    def _check_deliveries(self):
        offered = {(id, note["by"]) for note in self.notes["offered"] for id in note["ids"]}
        for id, (agent, key, sort) in self.asked.items():
            name, found = f"{agent}/{key}", self.delivered.get(id, [])
            settled = [facts.get("message_id") for facts in self.log["Settled"][id]]
            if len(found) > 1 or len(settled) > 1 or self.accepted[id] > 1:
                self.found["doubled"].append(f"{id} ({name})")
            elif not found:
                self.found["lost" if settled else "hanging"].append(f"{id} ({name})")
            elif settled != [found[0][0]]:
                self.found["crossed"].append(f"{id} is in {found[0][0]}; settled into: {settled}")
            if found and sort == "call" and not self.accepted[id]:
                self.found["lost"].append(f"call {id} is not in its target's transcript")
            for _, holder, entry in found:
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
