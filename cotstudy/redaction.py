"""Hides credentials in addresses and in a request's fields, before they are stored or shown.

A hidden value becomes a fingerprint, such as `hidden-3fa9c1d2`, so settings that differ only in a
secret still differ. Hiding twice gives the same result as hiding once.
"""

import hashlib
import json
import re
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote

FINGERPRINT = re.compile(r"hidden-[0-9a-f]{8}")

# A name is a credential's if it has one of these words anywhere, as in `client_secret_value`.
CREDENTIAL_WORD = re.compile(
    r"auth|authorization|authentication|bearer|cookies?|credentials?|creds|jwt|pwd"
    r"|.*(secret|password|passwd|passphrase|passcode|apikey)s?"
)
# These words count only at the end of a name: `access_token` is a credential, `token_budget` not.
CREDENTIAL_ENDING = re.compile(r".*(keys?|token)|pass|pat|pin|pw|session|sig|signature")
# A name that has such an ending, but is an ordinary setting: `eos_token`, `prompt_cache_key`.
SETTING_WORDS = frozenset({"bos", "cache", "eos", "max", "min", "pad", "per", "stop", "unk"})
WORD_OF_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")  # "XApiKey" has "X", "Api" and "Key"

KNOWN_KEY_FORMAT = re.compile(
    r"""
    ^(sk|pk|rk|gsk|csk|hf|gh[opsu]|glpat|xai|xox[abp]|pplx|nvapi)[-_].{4}  # sk-proj-abcd
    | [0-9a-f]{8}(-[0-9a-f]{4}){3}                                        # a UUID
    | (secret|passw|key|token).*\d{3}                                     # my-secret-123
    """,
    re.VERBOSE | re.IGNORECASE,
)
PART_OF_TEXT = re.compile(
    r"""
    (?P<address> \b[a-z][a-z0-9+]{0,30}://[^\s"'<>]+ )                    # https://host/path
    | (?P<scheme> \b(?:Bearer|^Basic|^Token|^bearer)\ ) (?P<token> \S+$ ) # Bearer abc
    | (?P<name> [\w-]{1,60} ) (?P<sign> = | "\ ?:\ ?" )                   # api_key=abc
      (?P<value> (?![a-z]+://)[^\s"&;,]+ )                                # "api_key": "abc"
    | (?P<word> [\w+/~-]+ (?:\.[\w+/~-]+)* )                              # gpt-4.1
    """,
    re.VERBOSE | re.ASCII,
)
ADDRESS = re.compile(
    r"""
    (?P<scheme> [\w+.-]+:// )?   # https://
    (?P<login>                   # user:password@, where the password may have any character,
      (?! / | [\w.-]+ (:\d+)? (/[^@]*)? \? )  # unless the @ is in a file's path or in a query
      [^@]*@ (?: [^?@]*@ )*
    )?
    (?P<host> [^/?#;]* )         # example.com:8000
    (?P<path> [^?#]* )           # /v1
    (?P<query> .* )              # ?key=abc
    """,
    re.VERBOSE | re.DOTALL,
)

WORD_OR_NUMBER = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")  # "get2URL": "get", "2", "URL"
MOST_SEARCHED_CHARACTERS = 200  # of a word, in the search for a known format of key

# Any part of a path may be a key, so only the parts that servers commonly use are shown.
PATH_WORD = re.compile(
    r"""
    accounts|ai|anthropic|api|azure|bedrock|beta|chat|client|compat|compatibility|compatible
    |completions|deployments|endpoints|engines|gateway|generate|global|google|hf|inference|instruct
    |litellm|llm|locations|messages|mode|models?|ollama|openai|openapi|openrouter|projects
    |providers|proxy|responses|router|serving|studio|vllm|workers
    |(claude|deepseek|gemini|gemma|glm|gpt|llama|mistral|phi|qwen)\d?   # qwen3
    |v\d{1,2}((alpha|beta)\d?)?                                         # v1beta
    |\d{1,3}[a-z]?                                                      # 70b
    """,
    re.VERBOSE | re.IGNORECASE,
)
LONGEST_SAFE_SEGMENT = 4  # too short for a key, so that a typo such as /vl can be seen
RESOURCE_TYPES = ("deployments", "engines", "locations", "models", "serving-endpoints")


def public_address(url: str) -> str:
    """Return an address without its login and query, hiding path segments that might be keys."""
    address = _split_address(url)
    public_segments = []
    previous_segment = ""
    for segment in address["path"].split("/"):
        is_safe = _is_safe_to_show(segment, previous_segment)
        public_segments.append(segment if is_safe else fingerprint(segment))
        previous_segment = segment
    return (address["scheme"] or "") + address["host"] + "/".join(public_segments)


def public_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Return a request's fields, hiding what is named like a credential or looks like one."""
    return _public_value(fields, is_credential=False)


def public_request(request: str) -> str:
    """Hide the credentials in a JSON text, such as a condition's extra `request` fields."""
    if not request:
        return request
    fields = json.loads(request)
    redacted_fields = public_fields(fields)
    if redacted_fields == fields:
        return request  # Nothing was hidden, so keep the original formatting.
    return json.dumps(redacted_fields, ensure_ascii=False)


def public_text(text: str) -> str:
    """Return a text, hiding the words and parts of addresses that look like credentials."""
    return PART_OF_TEXT.sub(_public_part, text)


def without_login(uri: str) -> str:
    """Return an address without its login and query, but with a path that still works as a link."""
    address = _split_address(uri)
    return (address["scheme"] or "") + address["host"] + address["path"]


def hide_login(message: str, uri: str) -> str:
    """Return a library's message without the password and query of an address that it used."""
    message = message.replace(uri, without_login(uri))
    # The longest go first, as a secret may contain a shorter one.
    for secret in sorted(_secrets_in_address(uri), key=len, reverse=True):
        pattern = re.escape(secret)
        if len(secret) <= LONGEST_SAFE_SEGMENT:  # So short a text may also be part of a word.
            pattern = rf"(?<!\w){pattern}(?!\w)"
        message = re.sub(pattern, "***", message, flags=re.IGNORECASE)
    return message


def _secrets_in_address(uri: str) -> set[str]:
    """Return an address's password and query, in each form in which a library may quote them."""
    address = _split_address(uri)
    user, _, password = (address["login"] or "").removesuffix("@").partition(":")
    query = address["query"][1:]  # without the sign that begins it
    query_values = [parameter.split("=", 1)[-1] for parameter in query.split("&")]
    secrets = {password or user, query, *query_values}  # A lone user name is often a token.
    # A parser splits a password at a sign that is not escaped, and then quotes a piece of it.
    secrets.update(re.split(r"[/?#@:\[\]]", password))
    secrets.update([unquote(secret) for secret in secrets])
    secrets.update([quote(secret, safe="", errors="replace") for secret in secrets])
    return secrets - {""}


@lru_cache(maxsize=1024)
def fingerprint(secret: str) -> str:
    """Return the text that is shown in place of a secret, such as "hidden-3f9a1c07".

    The hash is slow, to hinder guessing. A text that is already a fingerprint is returned as it is.
    """
    if FINGERPRINT.fullmatch(secret):
        return secret
    secret_bytes = secret.encode(errors="backslashreplace")
    hashed = hashlib.pbkdf2_hmac("sha256", secret_bytes, b"cotstudy", iterations=20_000, dklen=4)
    return f"hidden-{hashed.hex()}"


def _split_address(url: str) -> re.Match[str]:
    """Split an address into the groups `scheme`, `login`, `host`, `path` and `query`."""
    address = ADDRESS.fullmatch(url)
    assert address, "every part of the pattern is optional"
    return address


def _public_value(value: Any, is_credential: bool, name: str = "") -> Any:
    """Return a JSON value with a fingerprint in place of each credential, at any depth.

    `name` is the key that the value has in its parent. With `is_credential`, that key or one above
    it is named like a credential, so every text and number in the value is hidden.
    """
    if isinstance(value, dict):
        public_mapping = {}
        for key, child in value.items():
            is_child_credential = is_credential or _holds_credential(value, key, mapping_name=name)
            public_mapping[public_text(key)] = _public_value(child, is_child_credential, key)
        return public_mapping
    if isinstance(value, list | tuple):
        return [_public_value(element, is_credential) for element in value]
    if value is None or value == "" or isinstance(value, bool):
        return value
    if is_credential:
        return fingerprint(str(value))
    return public_text(value) if isinstance(value, str) else value


def _holds_credential(mapping: dict[str, Any], key: str, mapping_name: str) -> bool:
    """Tell by the names around it whether `mapping[key]` is a credential.

    `mapping_name` is the key that the mapping itself has in its parent.
    """
    if mapping_name == "properties" and isinstance(mapping[key], dict):
        return False  # a JSON schema, as in {"properties": {"api_key": {"type": "string"}}}
    if key == "value":  # as in {name: Authorization, value: abc}
        return _is_credential_name(str(mapping.get("name", mapping.get("key", ""))))
    return _is_credential_name(key)


def _is_credential_name(name: str) -> bool:
    """Tell whether a name, such as `X-Api-Key` or `access_token`, is one that credentials have.

    Words such as "password" count anywhere in the name. Words such as "token" count only at its
    end, and not if another word shows an ordinary setting, as in `eos_token`.
    """
    words = [word.lower() for word in WORD_OF_NAME.findall(name)]
    if any(CREDENTIAL_WORD.fullmatch(word) for word in words):
        return True
    if not words or SETTING_WORDS.intersection(words):
        return False
    return bool(CREDENTIAL_ENDING.fullmatch(words[-1]))


def _public_part(part: re.Match[str]) -> str:
    """Return one matched piece of a text, with a fingerprint in place of any credential in it.

    `part` is a match of `PART_OF_TEXT`. Its groups tell whether it is a URL, an HTTP authorization
    value, a name with a value, or a single word. A single word is hidden if it looks like a key.
    """
    if part["address"]:
        return _public_address_in_text(part["address"])
    if part["scheme"]:  # as in "Bearer abc"
        return part["scheme"] + fingerprint(part["token"])
    if part["name"]:  # as in "api_key=abc"
        if _is_credential_name(part["name"]):
            public_value = fingerprint(part["value"])
        else:
            public_value = _public_word(part["value"])
        return _public_word(part["name"]) + part["sign"] + public_value
    return _public_word(part["word"])


def _public_address_in_text(url: str) -> str:
    """Return an address with fingerprints for its login, its query and any key in its path.

    The login and the query are not simply dropped, since they may tell two settings apart.
    """
    address = _split_address(url)
    login = fingerprint(address["login"].removesuffix("@")) + "@" if address["login"] else ""
    path = "/".join(map(_public_word, address["path"].split("/")))
    query = "?" + fingerprint(address["query"][1:]) if address["query"] else ""
    return address["scheme"] + login + address["host"] + path + query


def _public_word(word: str) -> str:
    return fingerprint(word) if _looks_like_key(word) else word


def _is_safe_to_show(segment: str, previous_segment: str) -> bool:
    """Tell whether a segment of a URL's path is surely no API key, and so may be shown."""
    if _is_credential_name(previous_segment):  # as in /token/abc
        return segment == ""  # Only an empty segment is surely not that credential.
    if _looks_like_key(segment):
        return False
    is_too_short_for_a_key = len(segment) <= LONGEST_SAFE_SEGMENT
    is_resource_name = previous_segment in RESOURCE_TYPES  # as in /deployments/my-gpt
    if is_too_short_for_a_key or is_resource_name:
        return True
    # Any other segment must consist of words that are usual in an API's path.
    return all(PATH_WORD.fullmatch(word) for word in re.split(r"[-_.]", segment))


def _looks_like_key(word: str) -> bool:
    """Tell whether a word has a known format of API key, or a random run of letters and digits."""
    if KNOWN_KEY_FORMAT.search(word[:MOST_SEARCHED_CHARACTERS]):
        return True
    return any(map(_looks_random, re.findall(r"[A-Za-z0-9]+", word)))


def _looks_random(characters: str) -> bool:
    """Tell whether a string of letters and digits looks like a random key, and not like a name.

    The string is split into pieces at each change of case, and between letters and digits, so
    `getWeather` has two. A random string has a piece too long for a word, or many digits, or many
    short pieces that are not words. The thresholds are rules of thumb.
    """
    length = len(characters)
    pieces = WORD_OR_NUMBER.findall(characters)
    digit_count = sum(map(str.isdigit, characters))
    has_long_piece = any(len(piece) > 20 for piece in pieces)
    has_short_pieces = length >= 8 and len(pieces) >= 4 and length / len(pieces) < 3.5
    has_many_digits = length >= 12 and digit_count >= 3
    is_camel_case = all(len(piece) > 1 and piece[1:].islower() for piece in pieces)
    return has_long_piece or has_many_digits or (has_short_pieces and not is_camel_case)
