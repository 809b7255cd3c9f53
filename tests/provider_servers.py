"""Makes a scripted server behave as each provider's documentation says that its own does.

All of them serve one imaginary model. It answers "4", after thinking for as many tokens as
`THINKING_TOKENS` gives for its effort. Anthropic's and OpenAI's events are checked against the
types in their clients.
"""

import json

from anthropic.types import (
    MessageCreateParams,
    ModelInfo,
    OutputConfigParam,
    RawMessageStreamEvent,
    ThinkingConfigParam,
)
from openai.types.responses import ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter
from scripted_server import OPENAI_FIELDS, be_ollama, be_owned_by, delta

from cotstudy.engines.server.providers import Anthropic, OpenAi

THINKING_TOKENS = {"none": 0, "low": 40, "medium": 200, "high": 1500}
THOUGHT = "Let me add."
ANSWER = "The answer is 4."
ANSWER_TOKENS = 6
PROMPT_TOKENS = 10
MESSAGES_EVENT = TypeAdapter(RawMessageStreamEvent)
RESPONSES_EVENT = TypeAdapter(ResponseStreamEvent)
MESSAGES_FIELDS = set(MessageCreateParams.__args__[0].__annotations__)


def pose_as_hosts(set_attribute=setattr):
    """Make a loopback server pass for Anthropic's host or OpenAI's, by the name of its model."""
    set_attribute(Anthropic, "recognises", lambda remote: remote.model.startswith("claude"))
    set_attribute(OpenAi, "recognises", lambda remote: remote.model.startswith("gpt-6"))


def sse(event):
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


def rejection(message, status=400, **details):
    return status, {"error": {"message": message, **details}}


def chat_reply(thinking_tokens, thinking_field=None, **chunk_fields):
    """Stream the model's reply in the chat API. Without a field for it, thinking is hidden."""
    thought = [delta(**{thinking_field: THOUGHT})] if thinking_field and thinking_tokens else []
    usage = {
        "prompt_tokens": PROMPT_TOKENS,
        "completion_tokens": thinking_tokens + ANSWER_TOKENS,
        "completion_tokens_details": {"reasoning_tokens": thinking_tokens},
    }
    chunks = [*thought, delta(ANSWER), delta("", "stop"), {"usage": usage}]
    return [chunk | chunk_fields for chunk in chunks]


# Anthropic

TEXT_BLOCK = ({"type": "text", "text": ""}, [{"type": "text_delta", "text": ANSWER}])


def thinking_block(text):
    deltas = [{"type": "thinking_delta", "thinking": text}] if text else []
    signature = {"type": "signature_delta", "signature": "c2ln"}
    return {"type": "thinking", "thinking": "", "signature": ""}, [*deltas, signature]


def message_events(*blocks, stop_reason="end_turn", model="claude-opus-5", **usage):
    """Stream a message. Each block is a pair of its start and its deltas."""
    first_usage = {"input_tokens": PROMPT_TOKENS, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "content": []}
    events = [
        {"type": "message_start", "message": message | {"model": model, "usage": first_usage}}
    ]
    for index, (start, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    usage = {"output_tokens": ANSWER_TOKENS} | usage
    events.append({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage})
    events.append({"type": "message_stop"})
    for event in events:
        MESSAGES_EVENT.validate_python(event)
    return list(map(sse, events))


def anthropic_error(kind, message):
    return {"type": "error", "error": {"type": kind, "message": message}}


def supported(names, among):
    return {name: {"supported": name in names} for name in among}


def be_anthropic(server, model, types=("adaptive", "disabled"), efforts=("low", "medium", "high")):
    all_types = ["adaptive", "enabled", "disabled", "between_tools"]
    capabilities = {
        "thinking": {"supported": True, "types": supported(types, all_types)},
        "effort": {"supported": bool(efforts), **supported(efforts, [*THINKING_TOKENS, "max"])},
    }
    description = {"id": model, "max_tokens": 64_000, "capabilities": capabilities}
    assert description.keys() <= ModelInfo.model_fields.keys()
    server.pages[f"/v1/models/{model}"] = description

    def complaint_about(body, thinking, effort):
        if unknown_fields := body.keys() - MESSAGES_FIELDS:
            return f"{min(unknown_fields)}: Extra inputs are not permitted"
        if any(message["role"] == "system" for message in body["messages"]):
            return 'messages: Unexpected role "system".'
        if "thinking" in body and thinking["type"] not in types:
            return f'"thinking.type.{thinking["type"]}" is not supported for this model.'
        if effort and effort not in efforts:
            return "output_config.effort: This model does not support this effort."
        if thinking.get("budget_tokens", 1024) < 1024:
            return "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024"
        if thinking.get("budget_tokens", 0) >= body["max_tokens"]:
            return "`max_tokens` must be greater than `thinking.budget_tokens`."

    def answer(body):
        thinking = body.get("thinking", {"type": "disabled"})
        output_config = body.get("output_config", {})
        assert TypeAdapter(ThinkingConfigParam).validate_python(thinking) == thinking
        assert TypeAdapter(OutputConfigParam).validate_python(output_config) == output_config
        effort = output_config.get("effort")
        if complaint := complaint_about(body, thinking, effort):
            return 400, anthropic_error("invalid_request_error", complaint)
        if thinking["type"] not in ("adaptive", "enabled"):
            return message_events(TEXT_BLOCK, model=model)
        tokens = min(THINKING_TOKENS[effort or "high"], thinking.get("budget_tokens", 64_000))
        return message_events(
            thinking_block(THOUGHT if thinking.get("display") == "summarized" else ""),
            TEXT_BLOCK,
            model=model,
            output_tokens=tokens + ANSWER_TOKENS,
            output_tokens_details={"thinking_tokens": tokens},
        )

    server.answer = answer


# OpenAI


def response_delta(kind, text):
    place = {"item_id": "item_1", "output_index": 0, "content_index": 0, "summary_index": 0}
    return {"type": f"response.{kind}.delta", "delta": text, "logprobs": [], **place}


def response_events(
    *events, status="completed", thinking_tokens=0, model="gpt-6-sol-2026-09-01", **details
):
    """Stream a response, with the given events between its first and its last."""
    response = {
        **{"id": "resp_1", "object": "response", "created_at": 1, "model": model},
        **{"output": [], "tools": [], "tool_choice": "auto", "parallel_tool_calls": True},
    }
    usage = {
        "input_tokens": PROMPT_TOKENS,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": thinking_tokens + ANSWER_TOKENS,
        "output_tokens_details": {"reasoning_tokens": thinking_tokens},
        "total_tokens": PROMPT_TOKENS + thinking_tokens + ANSWER_TOKENS,
    }
    last_response = response | {"status": status, "usage": usage, **details}
    all_events = [
        {"type": "response.created", "response": response},
        *events,
        {"type": f"response.{status}", "response": last_response},
    ]
    numbered = [event | {"sequence_number": number} for number, event in enumerate(all_events)]
    for event in numbered:
        RESPONSES_EVENT.validate_python(event)
    return list(map(sse, numbered))


def be_openai(server, is_verified=True):
    def answer(body):
        known_fields = ResponseCreateParamsStreaming.__annotations__.keys() - {
            "temperature",
            "top_p",
        }
        if unknown_fields := body.keys() - known_fields:
            return rejection(f"Unsupported parameter: '{min(unknown_fields)}'.")
        if body["max_output_tokens"] < 16:
            return rejection("Invalid 'max_output_tokens': integer below minimum value.")
        reasoning = body.get("reasoning", {})
        if "summary" in reasoning and not is_verified:
            message = "Your organization must be verified to generate reasoning summaries."
            return rejection(message, param="reasoning.summary")
        tokens = THINKING_TOKENS[reasoning.get("effort", "medium")]
        summary = (
            [response_delta("reasoning_summary_text", THOUGHT)] if "summary" in reasoning else []
        )
        return response_events(
            *summary, response_delta("output_text", ANSWER), thinking_tokens=tokens
        )

    server.answer = answer


# Servers of the chat API


def be_gemini(server, model):
    names = [f"models/{model}", "models/gemini-embedding-001"]
    server.pages["/v1/models"] = {"data": [{"id": name, "owned_by": "google"} for name in names]}

    def answer(body):
        known_fields = OPENAI_FIELDS - {"seed", "frequency_penalty"} | {"extra_body"}
        if unknown_fields := body.keys() - known_fields:
            return rejection(f'Invalid JSON payload received. Unknown name "{min(unknown_fields)}"')
        if "extra_body" not in body:
            return chat_reply(THINKING_TOKENS[body.get("reasoning_effort", "high")])
        if "reasoning_effort" in body:
            return rejection("Expected one of reasoning_effort or thinking_config; found both.")
        budget = body["extra_body"]["google"]["thinking_config"]["thinking_budget"]
        return chat_reply(min(budget, THINKING_TOKENS["high"]))

    server.answer = answer


def effort_by_template(body):
    variables = body.get("chat_template_kwargs", {})
    return (
        variables.get("reasoning_effort", "high")
        if variables.get("enable_thinking", True)
        else "none"
    )


def be_sglang(server):
    be_owned_by(server, "sglang")

    def answer(body):
        if body.get("top_k") == 0:
            return rejection("top_k must be -1 (disable) or at least 1, got 0.")
        return chat_reply(THINKING_TOKENS[effort_by_template(body)], "reasoning_content")

    server.answer = answer


def be_vllm(server):
    be_owned_by(server, "vllm")
    server.answer = lambda body: chat_reply(THINKING_TOKENS[effort_by_template(body)], "reasoning")


def be_llama_cpp(server):
    be_owned_by(server, "llamacpp")
    server.pages["/apply-template"] = lambda body: {"prompt": f"Effort: {effort_by_template(body)}"}
    server.answer = lambda body: chat_reply(
        THINKING_TOKENS[effort_by_template(body)], "reasoning_content"
    )


def be_thinking_ollama(server):
    """Serve a model as Ollama's library has it, with its publisher's sampling in the Modelfile."""
    parameters = "temperature  0.6\ntop_k  20\ntop_p  0.95\nrepeat_penalty  1.05"
    be_ollama(server, parameters, template="{{ .Messages }}", capabilities=["thinking"])
    server.answer = lambda body: chat_reply(
        THINKING_TOKENS[body.get("reasoning_effort", "high")], "reasoning"
    )


def route(tag, quantization, parameters=("reasoning", "temperature", "top_p", "tools")):
    return {
        "tag": tag,
        "provider_name": tag.partition("/")[0].title(),
        "quantization": quantization,
        "supported_parameters": list(parameters),
        "context_length": 32_768,
        "max_completion_tokens": 8192,
    }


ROUTES = [route("alpha/fp4", "fp4"), route("beta", "bf16"), route("gamma", "fp32", ["temperature"])]


def be_openrouter(server, model, routes=ROUTES):
    """Serve each request by another of the routes that it allows."""
    server.pages["/v1/models"] = {"data": [{"id": model, "top_provider": {}}, {"id": "other"}]}
    server.pages[f"/v1/models/{model}/endpoints"] = {"data": {"id": model, "endpoints": routes}}

    def answer(body):
        allowed_tags = body.get("provider", {}).get("only")
        allowed = [entry for entry in routes if not allowed_tags or entry["tag"] in allowed_tags]
        chosen = allowed[len(server.posts) % len(allowed)]
        if body["max_tokens"] > chosen["max_completion_tokens"]:
            return rejection("No endpoints found.", 404)
        tokens = THINKING_TOKENS[body.get("reasoning", {}).get("effort", "high")]
        return chat_reply(tokens, "reasoning", provider=chosen["provider_name"], model=model)

    server.answer = answer
