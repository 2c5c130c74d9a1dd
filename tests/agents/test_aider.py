import pytest

from loopmode.core import events
from tests.agents.replay import adapter, only, replay, trace

BANNER = "\nAider v0.86.2\nModel: m with diff edit format\nGit repo: none\nRepo-map: disabled\n\n"
TOKENS = "\nTokens: 12k sent, 1.5k received.\n"


def after_banner(output, code=0):
    return replay("aider", (BANNER + output).encode(), code=code)


def replies(found):
    marked = (
        event.text if isinstance(event, events.Text) else "|" for event in only(events.Text | events.MessageEnd, found)
    )
    return "".join(marked)


def test_the_reply_is_told_from_the_banner_and_the_notes():
    found = replay("aider", trace("aider", "edit"), code=0)

    assert replies(found).startswith("I will create the file.\n") and replies(found).endswith("REPLACE\n```\n\n|")
    assert found[-3:] == [events.Usage(2600, 22, 0.0081), events.MessageEnd(), events.End()]


def test_discarded_edits_are_remarked_on_and_each_reply_is_paid_for_once():
    found = replay("aider", trace("aider", "edit-discarded"), code=0)

    assert replies(found).endswith("|Done.\n|")
    assert [usage.cost_usd for usage in only(events.Usage, found)] == [0.0081, 0.0078]
    assert len(only(events.Remark, found)) == 1


@pytest.mark.parametrize(
    ("name", "sign", "ending"),
    [
        ("bad-key", 401, "Incorrect API key provided"),
        ("unknown-model", 404, "does not exist"),
        ("throttled", 429, "Please try again in 2s."),
        ("usage-limit", 429, "The usage limit has been reached"),
        ("overflow", "overflow", "context window."),
    ],
)
def test_a_failure_that_exits_0_is_an_error_and_nothing_else(name, sign, ending):
    error, end = replay("aider", trace("aider", name), code=0)

    assert (error.kind or error.status, end) == (sign, events.End()) and error.message.endswith(ending)


@pytest.mark.parametrize("name", ["throttled", "timeout-in-mid-reply"])
def test_the_turn_ends_at_the_first_retry_without_waiting_for_the_exit(name):
    assert [type(event) for event in replay("aider", trace("aider", name))[-2:]] == [events.Error, events.End]


def test_a_retry_after_a_reply_is_left_to_the_turn_and_is_no_part_of_the_next_reply():
    refused = "litellm.RateLimitError: Slow down.\nRetrying in 0.2 seconds...\n"

    found = after_banner(f"First.\n{TOKENS}{refused}Second.\n{TOKENS}")

    assert [retry.status for retry in only(events.Retrying, found)] == [429]
    assert replies(found).split() == ["First.", "|Second.", "|"] and not only(events.Error, found)


def test_a_reply_cut_at_the_output_limit_is_no_overflow():
    found = replay("aider", trace("aider", "length"), code=0)

    assert found[-3:] == [events.Usage(2584, 4), events.MessageEnd(), events.End("length")]


def test_a_healthy_reply_may_quote_an_error():
    found = after_banner("litellm.RateLimitError: is now handled." + TOKENS)

    assert found[0] == events.Text("litellm.RateLimitError: is now handled.\n")
    assert found[1:] == [events.Usage(12_000, 1500), events.MessageEnd(), events.End()]


def test_unknown_notes_after_the_last_reply_do_not_replace_it():
    assert (
        replies(after_banner("LOOP_DONE: ok" + TOKENS + "Only 3 reflections allowed, stopping.\n"))
        == "LOOP_DONE: ok\n|"
    )


def test_an_endless_line_streams_in_a_later_reply_too():
    found = adapter("aider").feed((BANNER + "First." + TOKENS + "again " * 300).encode())

    assert replies(found).count("again") > 250


def test_thinking_is_not_the_reply():
    found = after_banner(
        "\n--------------\n► **THINKING**\nLOOP_DONE: no\n------------\n► **ANSWER**\nNot yet." + TOKENS
    )

    assert replies(found) == "Not yet.\n|"
    assert only(events.Thinking, found)[0] == events.Thinking("LOOP_DONE: no\n")


def test_the_cost_may_have_a_line_of_its_own():
    usage = "Tokens: 9.0k sent, 2.0k cache write, 5.0k cache hit, 30 received.\nCost: $0.02 message, $0.05 session.\n"

    assert only(events.Usage, after_banner("Hi.\n" + usage)) == [events.Usage(9000, 30), events.Usage(cost_usd=0.02)]


def test_an_absurd_count_is_no_count():
    huge = "9" * 400
    limit = f"Model m has hit a token limit!\nInput tokens: ~{huge} of 1\nOutput tokens: ~4 of 1\n"

    assert not only(events.Usage, after_banner(f"Tokens: {huge[:100]} sent, 1 received.\n{limit}"))


def test_an_exit_without_a_reply_is_a_failure():
    error, _ = after_banner("Traceback (most recent call last):\nKeyError: 'choices'\n")[-2:]

    assert "KeyError" in error.message and error.kind is None


def test_a_bad_flag_is_fatal():
    aider = adapter("aider")
    aider.feed_stderr(b"usage: aider [-h] ...\naider: error: unrecognized arguments: --nope\n")

    assert aider.exited(2)[0] == events.Error("error: unrecognized arguments: --nope", "fatal")


@pytest.mark.parametrize("prompt", ["/run rm -r .", "!ls"])
def test_a_prompt_is_never_a_command(prompt):
    assert [text[: len(prompt) + 1] for text in adapter("aider").command(prompt).files.values()] == ["\n" + prompt]
