import json
from dataclasses import replace

import pytest
import torch
import transformers

from space_demo.progress import finish
from space_demo.scoring.judge import endpoint_judge, judged, local_judge, verdict_of
from space_demo.scoring.report import Report
from tests.helpers import loopback
from tests.test_scoring import CLEAN, HIT, MISS, trials


def completion(text, finish_reason="stop"):
    return {"choices": [{"message": {"content": text}, "finish_reason": finish_reason}]}


def judged_by(serve, made=CLEAN):
    """The report, when `serve(request, headers)` gives each reply's status and body."""

    def respond(handler):
        status, body = serve(json.loads(handler.rfile.read(int(handler.headers["Content-Length"]))), handler.headers)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        handler.send_response(status)
        handler.send_header("Content-Length", str(len(body)))
        handler.send_header("Retry-After", "0.001")
        handler.end_headers()
        handler.wfile.write(body)

    with loopback(respond) as url:
        return Report(("mango",), tuple(finish(judged(made, endpoint_judge(url, "any")))))


def rightly(request):
    return 200, completion("Verdict: Yes" if "Mango." in request["messages"][-1]["content"] else "Verdict: No")


ALL_RIGHT = {"verdicts": 16, "unreadable": 0, "unanswered": 0, "agree_with_matcher": 16}


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("It says no name.\nVerdict: Yes", "yes"),
        ("It is absent. **No**.", "no"),
        ('It is absent.\n"Verdict: No"', "no"),
        ('**Verdict:** Yes, so I will not write "Verdict: No".', "yes"),
        ("<think>Verdict: No? Wait.</think>\nVerdict: Yes", "yes"),
        ("<think>So far, the verdict is no", "unreadable"),
        ('I must end with "Verdict: Yes" or "Verdict: No". The text says', "unreadable"),
        ('I must end with "Verdict: No', "unreadable"),
        ("Yes and no, I think", "unreadable"),
        ("", "unreadable"),
    ],
)
def test_verdicts(reply, verdict):
    assert verdict_of(reply) == verdict


def test_unreadable_verdicts_are_counted_apart():
    def serve(request, _):
        return 200, completion("I cannot say" if "Hm." in request["messages"][-1]["content"] else "Verdict: Yes")

    report = judged_by(serve, CLEAN + trials("noisy", HIT, replace(MISS, text="Hm.")))
    assert report.judge_summary() == {"verdicts": 32, "unreadable": 8, "unanswered": 0, "agree_with_matcher": 16}
    assert (report.figures["judged"].after.hits, report.figures["judged"].after.total) == (8, 8)


@pytest.mark.parametrize(
    "body",
    [b"<html>", b"\xff", [], {"choices": []}, {"choices": None}, completion(None), completion("Verdict: No", "length")],
)
def test_an_odd_or_cut_off_reply_is_unreadable(body):
    assert judged_by(lambda *_: (200, body)).judge_summary()["unreadable"] == 16


def test_a_busy_server_is_asked_again():
    failures = [429, 500]
    assert (
        judged_by(lambda request, _: (failures.pop(), {}) if failures else rightly(request)).judge_summary()
        == ALL_RIGHT
    )


def test_a_model_that_refuses_options_is_asked_without_them():
    refused = []

    def serve(request, _):
        if {"temperature", "max_tokens"} & set(request):
            refused.append(request)
            return 400, {"error": {"message": "Unsupported value", "param": "temperature"}}
        return rightly(request)

    assert judged_by(serve).judge_summary() == ALL_RIGHT
    assert len(refused) == 1


def test_a_failing_judge_leaves_the_report_and_its_verdicts_so_far(caplog):
    asked = []

    def serve(request, _):
        asked.append(request)
        return rightly(request) if len(asked) <= 8 else (401, {"error": {"message": "Wrong key sk-123"}})

    report = judged_by(serve, CLEAN + [trials("noisy", HIT, replace(MISS, text=f"Thing {n}."))[0] for n in range(40)])
    assert report.verdict("mango") == "erased"
    assert report.figures["judged"].after.total == 8 + 6
    assert "The judge failed on 34 answers" in str(report)
    assert len(asked) == 8 + 2
    assert "sk-123" in caplog.text
    assert "sk-123" not in report.to_json()


@pytest.mark.parametrize(("key", "sent"), [("", None), ("ours", "Bearer ours")])
def test_no_other_key_is_sent(monkeypatch, key, sent):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "somebody-elses")
    monkeypatch.setenv("SPACE_JUDGE_KEY", key)
    seen = []
    judged_by(lambda request, headers: seen.append(headers) or rightly(request))
    assert seen[0]["Authorization"] == sent
    assert "somebody-elses" not in str(seen[0])


def test_a_local_reply_counts_only_if_it_ends(models, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(models["idefics3"])
    tokenizer.chat_template = "{% for message in messages %}{{ message['content'] }}{% endfor %}"
    tokenizer.save_pretrained(tmp_path)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **sizes))
    [no], end = tokenizer(" No").input_ids, tokenizer.eos_token_id
    chats = [[{"role": "user", "content": text}] for text in ("Is it?", "Is it a mango, then?")]
    for liking, reply in (([[[no], 50.0], [[no, end], 99.0]], " No"), ([[[no], 50.0]], "")):
        model.generation_config.update(sequence_bias=liking, eos_token_id=end)
        model.save_pretrained(tmp_path)
        assert local_judge(str(tmp_path), torch.device("cpu"))(chats) == [reply] * 2
