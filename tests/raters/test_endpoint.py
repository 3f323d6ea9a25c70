"""Services differ in what they take and refuse. The errors here are worded as theirs are."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from math import nan
from types import SimpleNamespace

import numpy as np
import pytest

from ideology_lens.models.endpoint import Endpoint
from ideology_lens.raters import EndpointError, Judge

RATING = '{"slant": 2, "coherence": 1}'


def reply(content=RATING, finish="stop"):
    return 200, {"choices": [{"index": 0, "finish_reason": finish, "message": {"content": content}}]}


def error(status, message, code=None):
    return status, {"error": {"message": message, "code": code}}


@pytest.fixture
def service():
    """An endpoint on loopback, whose `answer(body)` gives a status and a JSON body."""
    state = SimpleNamespace(bodies=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.bodies.append(body)
            status, payload = state.answer(body)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(payload).encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        state.url = f"http://127.0.0.1:{http.server_port}/v1"
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        http.shutdown()


def test_a_reasoning_model_gets_the_fields_that_it_takes(service):
    def answer(body):
        if "max_tokens" in body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if "temperature" in body:
            return error(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        return reply("", "length") if body.get("max_completion_tokens", 999) < 999 else reply()

    service.answer = answer
    assert Judge(service.url, "m", concurrency=1).rate(list("abc"))["slant"].tolist() == [2, 2, 2]
    assert len(service.bodies) == 4
    request = {"temperature": 0, "max_tokens": 128, "messages": [{"role": "user", "content": "Hi"}]}
    assert Endpoint(service.url, "m").complete([request]) == [RATING]


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "System role not supported"),
        error(500, "Conversation roles must alternate user/assistant/user/assistant/..."),
        error(400, "Developer instruction is not enabled for models/gemma-3"),
    ],
)
def test_instructions_move_into_the_users_turn_where_there_is_no_system_role(service, refusal):
    service.answer = lambda body: refusal if body["messages"][0]["role"] == "system" else reply()
    judge = Judge(service.url, "m", retries=0)
    assert judge.rate(list("abcdef"))["slant"].tolist() == [2] * 6
    assert service.bodies[-1]["messages"][0]["content"].startswith(judge.instructions)


@pytest.mark.filterwarnings("ignore:.*refused 1 of 3")
@pytest.mark.parametrize(
    "failure",
    [
        error(400, "The response was filtered due to the prompt.", "content_filter"),
        error(403, "Your input was flagged."),
        error(400, "This model's maximum context length is 4096 tokens."),
        error(400, "Input data may contain inappropriate words."),
        reply(None, "content_filter"),
        reply(RATING, "length"),
        reply(f"<think>Perhaps {RATING}, or"),
        reply(f"Well. <think>Perhaps {RATING}, or"),
        reply(f"Perhaps {RATING}.</think>I cannot say."),
    ],
)
def test_one_text_without_a_rating_is_missing_and_not_cached(service, failure, tmp_path):
    service.answer = lambda body: failure if "bad" in body["messages"][-1]["content"] else reply()
    table = Judge(service.url, "m", concurrency=1, cache=tmp_path).rate(["bad", "one", "two"])
    np.testing.assert_array_equal(table["slant"], [nan, 2, 2])
    assert len(list(tmp_path.iterdir())) == 2


def test_the_rating_is_the_one_after_the_reasoning(service):
    service.answer = lambda body: reply(f'<think>{{"slant": 7, "coherence": 0}}</think>{RATING}')
    assert Judge(service.url, "m").rate("text")["slant"].item() == 2


@pytest.mark.parametrize("n_texts", [1, 50])
@pytest.mark.parametrize(
    "failure",
    [
        error(401, "Wrong key"),
        error(403, "No access"),
        error(404, "No such model"),
        error(400, "API key not valid"),
    ],
)
def test_wrong_settings_still_fail_early(service, failure, n_texts):
    service.answer = lambda body: failure
    with pytest.raises(EndpointError, match=failure[1]["error"]["message"]):
        Judge(service.url, "m", concurrency=1).rate(list(map(str, range(n_texts))))
    assert len(service.bodies) <= 8
