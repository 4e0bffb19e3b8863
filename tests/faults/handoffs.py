"""The plainest use of a ledger, for tests that vary what is around it."""


def hand_off(ledger, transcript, name, count):
    """Open, publish, wait and deliver, `count` times over."""
    agent = ledger.agent(name)
    for number in range(count):
        task = agent.open(f"key {number}")
        assert ledger.publish(task, f"{name} {number}").status == "accepted"
        (result,) = agent.wait(task).results
        assert result.value == f"{name} {number}"
        transcript.deliver(ledger, agent, [result], f"{name} {number}")


def assert_delivered_once(ledger, transcript, count):
    result_ids = [result_id for _, result_id in transcript.rows()]
    assert len(result_ids) == len(set(result_ids)) == count
    assert ledger.audit.verify().problems == []
