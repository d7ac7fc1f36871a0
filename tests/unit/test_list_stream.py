"""A list reads the same however it is cut into chunks, and never when its end is missing."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.kube.list_stream import NotAListError, read_list

TRAPS = st.sampled_from(['"items":[', "]}", "},{", "größe 🚀", "\\", ""])
ITEMS = st.lists(st.dictionaries(TRAPS, TRAPS | st.lists(st.just({"items": []}))), max_size=4)


def chunks_of(items, size, **style):
    whole = {"kind": "List", "metadata": {"continue": "next"}, "items": items}
    text = json.dumps(whole, ensure_ascii=False, **style).encode()
    return [text[start : start + size] for start in range(0, len(text), size)]


@given(ITEMS, st.integers(1, 200), st.booleans(), st.sampled_from([None, 2]))
def test_every_item_and_the_metadata_are_read(items, size, sort_keys, indent):
    chunks = chunks_of(items, size, sort_keys=sort_keys, indent=indent)
    assert read_list(chunks, dict) == (items, {"continue": "next"})


@given(ITEMS, st.integers(1, 200), st.booleans())
def test_a_list_that_is_cut_short_is_refused(items, missing, sort_keys):
    with pytest.raises(NotAListError):
        read_list(chunks_of(items, 1, sort_keys=sort_keys)[:-missing], dict)


@pytest.mark.parametrize("text", ["<html>", "[]", '{"metadata": {}}', '{"items": []}'])
def test_so_is_anything_else(text):
    with pytest.raises(NotAListError):
        read_list([text.encode()], dict)


def test_items_may_be_null():
    assert read_list([b'{"metadata": {}, "items": null}'], dict) == ([], {})
