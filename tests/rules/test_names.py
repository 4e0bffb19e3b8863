"""Ids are a stored format, and names are checked before they reach one."""

from hashlib import sha256

import pytest

from settlement.domain import identity
from settlement.domain.errors import InvalidName, UnknownInvocation
from settlement.domain.vocabulary import Outcome


def digits(text):
    return sha256(text.encode()).hexdigest()[:32]


def test_ids_are_hashes_of_their_parts():
    agent = digits("agent\0golden")
    lineage = agent[:6] + digits("invocation\0golden\0" + "3\0key")
    assert identity.agent_id("golden") == f"agt_{agent}"
    assert identity.invocation_id("golden", 3, "key") == f"inv_{lineage}"
    assert identity.acceptance_id(f"inv_{lineage}") == f"stl_{lineage}q"
    for outcome in Outcome:
        result = identity.result_id(f"inv_{lineage}", outcome)
        assert result == f"res_{lineage}{outcome[0]}"
        assert identity.settlement_id(result) == f"stl_{lineage}{outcome[0]}"


def test_every_derived_id_leads_back_to_its_invocation():
    id = identity.invocation_id("p", 0, "key")
    results = [identity.result_id(id, outcome) for outcome in Outcome]
    derived = [id, identity.acceptance_id(id), *results, *map(identity.settlement_id, results)]
    assert set(map(identity.invocation_of, derived)) == {id}
    for wrong in (id[:-1], id + "s", results[0][:-1], "agt_" + id[4:], None, 7):
        with pytest.raises(UnknownInvocation):
            identity.invocation_of(wrong)


@pytest.mark.parametrize("name", ["a", "名" * 1024, "a:b\n"])
def test_any_storable_text_is_a_name(name):
    assert identity.checked_name(name, "key") == name


@pytest.mark.parametrize("name", ["", "a" * 1025, "a\0", "\ud800", "\udfff", b"a", None], ids=ascii)
def test_anything_else_is_refused_by_what_it_was_for(name):
    with pytest.raises(InvalidName, match=r"^key "):
        identity.checked_name(name, "key")


def test_a_shortened_name_stands_for_the_whole_one_however_often_it_is_shortened():
    name = "é" * 20
    mark = f"…{digits(name)[:10]}"
    assert [identity.shortened(name, 40), identity.shortened("a" * 13, 0)] == [name, "a" * 13]
    assert identity.shortened(name, 18) == f"éé{mark}"
    assert identity.shortened(f"éé{mark}", 0) == mark
    assert identity.stands_for(mark, name) and identity.stands_for(None, None)
    assert not any(identity.stands_for(*x) for x in ((mark, "é"), (None, name), (mark, None)))
