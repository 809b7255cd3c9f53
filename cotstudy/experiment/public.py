"""An experiment's settings as they may be stored and shown: with their credentials hidden.

Here *public* means that each credential is replaced by a fingerprint of it. A credential may be in
a server's address, in a condition's `request`, or in the name that a sweep over one has made.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cotstudy.inputs.files.yamlfile import with_json_types
from cotstudy.redaction import public_address, public_fields, public_request
from cotstudy.settings import Condition, Model, Sweep


def public_model(model: Model) -> Model:
    """Return the model with an endpoint URL that is safe to show, without any API key or login."""
    if not model.endpoint:
        return model
    return model.model_copy(update={"endpoint": public_address(model.endpoint)})


def public_condition(condition: Condition) -> Condition:
    """Hide the credentials in a condition's request, and in the name that a sweep gave it."""
    if not condition.wording.request:
        return condition
    request = public_request(condition.wording.request)
    wording = condition.wording.model_copy(update={"request": request})
    condition = replace(condition, wording=wording)
    sweep = condition.sweep
    if not sweep:
        return condition
    public_value = public_swept_value(sweep.key, sweep.value)
    # A sweep of long values numbers its conditions instead.
    is_named_by_value = condition.name == f"{sweep.name}-{sweep.value}"
    name = f"{sweep.name}-{public_value}" if is_named_by_value else condition.name
    return replace(condition, name=name, sweep=replace(sweep, value=public_value))


def public_swept_value(key: str, value: str) -> str:
    """Return one of the values that a sweep gives a setting, in a form that is safe to show.

    If the setting `key` is a credential, such as "request.api_key", that is the value's
    fingerprint.
    """
    if not key.startswith("request."):
        return value
    field = key.removeprefix("request.")
    sent_value = with_json_types(value)  # as the server gets it: "8" is sent as a number
    (public_value,) = public_fields({field: sent_value}).values()
    is_credential = public_value != sent_value
    return public_value if is_credential else value


def public_swept_name(name: str, sweep: Sweep) -> str:
    """Hide the swept value in a name such as "cot-KEY", if the sweep is over a credential.

    A name that does not begin with the sweep's own is returned as it is.
    """
    prefix = f"{sweep.name}-"
    if not name.startswith(prefix):
        return name
    return prefix + public_swept_value(sweep.key, name.removeprefix(prefix))


def public_experiment(experiment: Mapping[str, Any]) -> dict[str, Any]:
    """Hide the credentials in an experiment that has the form of `Experiment.as_dict`."""
    public = dict(experiment)
    if "models" in public:
        public["models"] = [_with_public_endpoint(model) for model in public["models"]]
    if "judges" in public:
        public["judges"] = {
            name: judge | {"model": _with_public_endpoint(judge["model"])}
            for name, judge in public["judges"].items()
        }
    if "conditions" in public:
        public["conditions"] = {
            name: _with_public_request(entry) for name, entry in public["conditions"].items()
        }
    return public


def _with_public_endpoint(model: dict[str, Any]) -> dict[str, Any]:
    """Return a model's settings with an endpoint URL that shows no API key or login."""
    if not model.get("endpoint"):
        return model
    return model | {"endpoint": public_address(model["endpoint"])}


def _with_public_request(entry: dict[str, Any]) -> dict[str, Any]:
    """Return a condition's settings with no credentials in `request`, its fields for a server."""
    if not entry.get("request"):
        return entry
    return entry | {"request": public_request(entry["request"])}
