"""Asks Math-Verify whether two expressions are equal, in a process that cannot hang a run.

Math-Verify's own time limit is a signal, which works only in the main thread and may wait for a
long calculation to end. Here a watchdog ends the process instead, and the answer counts as wrong.
"""

import atexit
import faulthandler
import json
import subprocess
import sys
import threading
from functools import cache, lru_cache
from importlib.util import find_spec

from cotstudy.errors import StudyError

SECONDS = 5  # for one comparison
_LOCK = threading.Lock()


def require_math_verify() -> None:
    if find_spec("math_verify") is None:
        raise StudyError(
            "The answer kind 'math' needs Math-Verify: pip install -e '.[math]' in the clone"
        )


@lru_cache(maxsize=100_000)
def equal(answer: str, gold: str) -> bool:
    with _LOCK:
        judge = _judge()
        assert judge.stdin and judge.stdout
        try:
            print(json.dumps([answer, gold, SECONDS]), file=judge.stdin, flush=True)
            verdict = judge.stdout.readline()
        except KeyboardInterrupt:
            judge.kill()  # or its late verdict would be taken for the next question's
            _judge.cache_clear()
            raise
        if not verdict:
            judge.communicate()
            _judge.cache_clear()
        return verdict == "True\n"


def verify(answer: str, gold: str) -> bool:
    """Only the LaTeX parser is enabled, which hands SymPy's `eval` nothing but numerals.

    The parser for plain expressions would hand it the text that it matched.
    """
    import math_verify

    latex = [math_verify.LatexExtractionConfig()]
    parsed = [
        math_verify.parse(f"\\boxed{{{text}}}", latex, parsing_timeout=None)
        for text in (gold, answer)
    ]
    return math_verify.verify(*parsed, timeout_seconds=None)


@cache
def _judge() -> subprocess.Popen[str]:
    require_math_verify()
    judge = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,  # Ctrl-C is for us to handle
    )
    atexit.register(judge.kill)
    if not (judge.stdout and judge.stdout.readline() == "True\n"):
        raise StudyError(
            "Math-Verify does not start. Reinstall it: pip install -e '.[math]' in the clone"
        )
    return judge


def _serve() -> None:
    print(verify("1 + 1", "2"), flush=True)  # loads the parser before any clock runs
    for line in sys.stdin:
        answer, gold, seconds = json.loads(line)
        faulthandler.dump_traceback_later(seconds, exit=True)
        print(verify(answer, gold), flush=True)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    _serve()
