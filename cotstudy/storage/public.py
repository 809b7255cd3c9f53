"""Hides the credentials in the parts of a run's file.

Every file passes through here when it is made and when it is read, so a credential is left out of
whatever is made from the file, also if it was stored with one.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import yaml

from cotstudy.experiment.public import public_experiment, public_swept_value
from cotstudy.records import Record, Reply, Segment
from cotstudy.redaction import public_address, public_request, public_text

# A server's hardware is "server at https://host/v1". A run joins several with "; ".
ADDRESS_IN_HARDWARE = re.compile(r"https?://.*?(?=; |$)")


def public_params(params: Mapping[str, str]) -> dict[str, str]:
    """Return a run's params with the credentials hidden in those that can hold one."""
    redactors: dict[str, Callable[[str], str]] = {
        "endpoint": public_address,
        "hardware": _public_hardware,
        "request": _public_json,
        "server_sent": _public_json,
    }
    return {
        name: redactors[name](value) if name in redactors else value
        for name, value in params.items()
    }


def public_record(record: Record) -> Record:
    """Return a record with any key hidden in the addresses of the servers that wrote its texts."""
    replies = [[_public_reply(reply) for reply in samples] for samples in record.replies]
    return replace(record, replies=replies)


@lru_cache(maxsize=8)  # the runs of an experiment share this text, and YAML is slow to read
def public_experiment_yaml(text: str) -> str:
    """Return a run's `experiment.yaml` with its credentials hidden."""
    if "endpoint:" not in text and "request:" not in text:
        return text
    try:
        experiment = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise ValueError("experiment.yaml is not valid YAML") from error
    public = public_experiment(_with_public_names(experiment))
    if public == experiment:
        return text
    return yaml.safe_dump(public, sort_keys=False, allow_unicode=True)


def _with_public_names(experiment: dict[str, Any]) -> dict[str, Any]:
    """Rename the conditions whose names end in a credential, and every reference to them.

    `experiment` is the content of an `experiment.yaml`.
    """
    conditions = experiment["conditions"]
    new_names = {
        name: _public_name(name, json.loads(entry.get("request") or "{}"))
        for name, entry in conditions.items()
    }

    def with_renamed_values(mapping: dict[str, Any], keys: list[str]) -> dict[str, Any]:
        keys_of_conditions = [key for key in keys if mapping.get(key) in new_names]
        return mapping | {key: new_names[mapping[key]] for key in keys_of_conditions}

    return with_renamed_values(experiment, ["control"]) | {
        "conditions": {new_names[name]: entry for name, entry in conditions.items()},
        "predictions": [
            with_renamed_values(prediction, ["condition", "above", "below", "as_good_as"])
            for prediction in experiment["predictions"]
        ],
    }


def _public_name(condition_name: str, request: dict[str, Any]) -> str:
    """Return a condition's name with a fingerprint in place of any credential at its end.

    A sweep names each condition after its value, so one over `request.api_key` gives "cot-KEY".
    """
    for field, value in request.items():
        value_text = str(value)
        if condition_name.endswith(f"-{value_text}"):
            public_value = public_swept_value(f"request.{field}", value_text)
            return condition_name.removesuffix(value_text) + public_value
    return condition_name


def _public_json(text: str) -> str:
    """Hide the credentials in a request's JSON, or in its bare text if it does not parse."""
    try:
        return public_request(text)
    except ValueError:  # MLflow cuts a long param short
        return public_text(text)


@lru_cache(maxsize=64)
def _public_hardware(hardware: str) -> str:
    """Hide any key in the server addresses within a description of hardware."""
    return ADDRESS_IN_HARDWARE.sub(lambda match: public_address(match.group()), hardware)


def _public_reply(reply: Reply) -> Reply:
    """Hide any API key in the server addresses that a reply records.

    Each call of a model has one: those that wrote the reply, those whose text is not part of it
    (`side_passes`), and its judges'.
    """
    reply = replace(reply, side_passes=[public_segment(segment) for segment in reply.side_passes])
    reply = replace(reply, segments=[public_segment(segment) for segment in reply.segments])
    if not reply.judged:
        return reply
    judged = {judge: public_segment(answer) for judge, answer in reply.judged.items()}
    return replace(reply, judged=judged)


def public_segment(segment: Segment) -> Segment:
    """Hide any API key in a segment's `hardware` field, which may hold a server's address."""
    if not segment.hardware:
        return segment
    return replace(segment, hardware=_public_hardware(segment.hardware))
