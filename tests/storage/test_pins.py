"""The fingerprints that a store pins for its local models."""

from pathlib import Path

from helpers import write

from cotstudy.storage.local_models import pin_fingerprint, pinned_fingerprints, revision_of


def test_a_second_pin_replaces_the_first():
    write("model/config.json", "{}")
    Path("mlruns").mkdir(exist_ok=True)
    real_hash = revision_of("model", None)
    pin_fingerprint(Path("model"), "first")
    pin_fingerprint(Path("model"), "second")
    assert revision_of("model", None) == "second"
    assert pinned_fingerprints() == {real_hash: "second"}
