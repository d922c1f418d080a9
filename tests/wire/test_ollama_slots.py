"""Ollama's prompts and images, as blame and offloading find them."""

from forkmind.blame.spans import CutRequest
from forkmind.offload.items import NEWEST_RESULTS, read_context
from forkmind.wire.jsontext import dumps, loads
from forkmind.wire.ollama import OLLAMA, OLLAMA_GENERATE
from forkmind.wire.slots import BLANK_IMAGE
from forkmind.wire.stand_ins import with_text_in

PHOTO = "/9j/" + "A" * 40_000
BLANK = BLANK_IMAGE.url.partition(",")[2]


def test_a_sentence_of_a_prompt_can_be_left_out():
    cut = CutRequest(OLLAMA_GENERATE, {"model": "m", "prompt": "The sky is green. Say so."})
    probe = OLLAMA_GENERATE.sendable_body(dumps(cut.without(cut.leaves[:1])))
    assert loads(probe)["prompt"].strip() == "Say so."


def test_a_prompts_image_can_be_left_out():
    cut = CutRequest(OLLAMA_GENERATE, {"model": "m", "prompt": "Look.", "images": [PHOTO]})
    [image] = [leaf for leaf in cut.leaves if "image/jpeg" in leaf.text]
    assert str(image.place) == "user message 1"
    assert cut.mark(image).message == 1
    assert cut.without([image])["images"] == [BLANK]


def test_a_messages_image_can_be_left_out():
    cut = CutRequest(OLLAMA, {"messages": [{"role": "user", "content": "Look.", "images": [PHOTO, PHOTO]}]})
    assert cut.without(cut.leaves[-1:])["messages"][0]["images"] == [PHOTO, BLANK]


def test_a_results_image_is_offloaded_with_its_handle_in_the_text():
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "look", "arguments": {}}}]}
    result = {"role": "tool", "content": "Done.", "images": [PHOTO]}
    [item] = read_context(OLLAMA, {"messages": [call, result] * (NEWEST_RESULTS + 1)}).items
    assert item.value == PHOTO
    assert with_text_in(result, item.slot, "[handle]") == [
        {"role": "tool", "content": "Done.\n\n[handle]", "images": [BLANK]}
    ]
