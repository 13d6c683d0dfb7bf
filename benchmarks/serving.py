"""`firth serve` with the default sst2 classifier, loaded by wrk from the same machine.

The peer is the usual glue: a scikit-learn pipeline behind a FastAPI route.
"""

import json
import re
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import WORK, firth, header, read_split, row, split_path

SCRIPT = """
local bodies, at = {}, 0
for line in io.lines("%s") do bodies[#bodies + 1] = line end
function request()
  at = at %% #bodies + 1
  return wrk.format("POST", "/predict", {["Content-Type"] = "application/json"}, bodies[at])
end
function done(summary, latency)
  local e = summary.errors
  print(summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
        e.status, e.connect + e.read + e.write + e.timeout)
end
"""


def peer(port):
    import uvicorn
    from fastapi import Body, FastAPI
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline, make_union

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    model = make_pipeline(make_union(words, characters), LogisticRegression(C=10, max_iter=500))
    model.fit(*read_split("sst2", "train"))
    app, field = FastAPI(), Body(embed=True)

    @app.post("/predict")
    def predict(texts: list[str] = field):
        rows = model.predict_proba(texts)
        found = [{"label": model.classes_[p.argmax()], "probability": p.max()} for p in rows]
        return {"predictions": found}

    uvicorn.run(app, port=int(port), log_level="warning", access_log=False)


@contextmanager
def serving(*command):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = list(map(str, [sys.executable, *command, port]))
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as server:
        url = f"http://127.0.0.1:{port}"
        try:
            while server.poll() is None:
                with suppress(OSError), urllib.request.urlopen(f"{url}/openapi.json"):
                    break
                time.sleep(0.2)
            time.sleep(3)  # for the other workers
            yield server, url
        finally:
            server.terminate()


def load(url, batch, connections, seconds=10):
    """Requests answered, and a second; the median and 99th percentile in ms; and those refused."""
    texts = read_split("sst2", "test")[0]
    starts = range(0, len(texts) - batch, max(1, batch // 10))
    (WORK / "bodies").write_text(
        "\n".join(json.dumps({"texts": texts[i : i + batch]}) for i in starts)
    )
    (WORK / "wrk.lua").write_text(SCRIPT % (WORK / "bodies"))
    command = [
        "wrk",
        "-t1",
        f"-c{connections}",
        f"-d{seconds}",
        "--timeout=20",
        "-s",
        WORK / "wrk.lua",
        url,
    ]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    count, micros, median, slow, refused, lost = map(float, said.splitlines()[-1].split())
    assert not lost, said
    return (
        int(count - refused),
        (count - refused) / micros * 1e6,
        median / 1e3,
        slow / 1e3,
        int(refused),
    )


def resident_mb(process):
    return (
        int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1e3
    )


def main():
    firth("train", "classifier", split_path("sst2", "train"), "-o", WORK / "model")
    ours = "-m", "firth", "serve", WORK / "model"
    header(
        "Server",
        "Texts in a request",
        "Connections",
        "Texts a second",
        "Speed",
        "Median, ms",
        "p99, ms",
        "Refused",
    )
    peers = {}
    for name, command, cases in [
        ("scikit-learn", (__file__,), [(1, 16), (250, 4)]),
        ("firth", (*ours, "--port"), [(1, 1), (1, 16), (250, 4), (1, 1000)]),
        ("firth, 2 workers", (*ours, "--workers", 2, "--port"), [(1, 16), (250, 4)]),
    ]:
        with serving(*command) as (_, url):
            for case in cases:
                _, rate, median, slow, refused = load(url, *case)
                ratio = f"{rate / peers[case]:.0f}x" if case in peers else ""
                if name == "scikit-learn":
                    peers[case] = rate
                row(
                    name,
                    *case,
                    f"{rate * case[0]:,.0f}",
                    ratio,
                    f"{median:.1f}",
                    f"{slow:.1f}",
                    f"{refused:,}",
                )

    header("Requests", "Resident MB")
    with serving(*ours, "--port") as (server, url):
        total = 0
        while total < 220_000:
            total += load(url, 1, 16)[0]
            row(f"{total:,}", f"{resident_mb(server):.1f}")


if __name__ == "__main__":
    peer(sys.argv[1]) if sys.argv[1:] else main()
