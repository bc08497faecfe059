"""Serve a watch-list over HTTP, to this machine alone. It needs Flask, and has no logins, TLS or rate limits.

python serve_watch_list.py callers.h5 --model demo/model.h5

curl -T known.wav http://127.0.0.1:8000/speakers/ann
curl --data-binary @call.wav http://127.0.0.1:8000/speakers/ann/verify
curl --data-binary @call.wav 'http://127.0.0.1:8000/identify?false_alarm_rate=0.01'
curl -X DELETE http://127.0.0.1:8000/speakers/ann
"""

import argparse

from flask import Flask, abort, request
from werkzeug.exceptions import HTTPException

import kwfast

MOST_BYTES = 20_000_000
MOST_SECONDS = 600  # a small compressed file can hold hours


def uploaded_side():
    if request.content_length is None:
        abort(411, "send an audio file as the body, with its Content-Length")
    if request.content_length > MOST_BYTES:
        abort(413, f"an upload may have at most {MOST_BYTES:,} bytes")
    if request.mimetype == "multipart/form-data":
        abort(415, "send the audio file itself as the body, not a form")
    side = kwfast.Side(request.get_data(), channel=request.args.get("channel"))
    if side.duration() > MOST_SECONDS:
        abort(413, f"a recording may last at most {MOST_SECONDS} s")
    return side


def create_app(callers):
    app = Flask(__name__)
    app.config["TRUSTED_HOSTS"] = ["127.0.0.1", "localhost"]  # or a web page could reach it under another name

    def listed(name):
        return name if name in callers else abort(404, f"{name!r} is not listed")

    @app.get("/speakers")
    def names():
        return {"names": callers.names}

    @app.put("/speakers/<name>")
    def enroll(name):
        callers.enroll(name, uploaded_side(), existing=request.args.get("existing", "refuse"))  # or add, or replace
        return {"name": name}, 201

    @app.delete("/speakers/<name>")
    def forget(name):
        callers.forget(listed(name))
        return "", 204

    @app.post("/speakers/<name>/verify")
    def verify(name):
        result = callers.verify(listed(name), uploaded_side())
        return {"llr": result.llr, "usable": result.usable, "reason": result.reason, "warnings": result.warnings}

    @app.post("/identify")
    def identify():
        try:
            rate = float(request.args.get("false_alarm_rate", 0.01))
        except ValueError:
            abort(400, "false_alarm_rate must be a number, such as 0.01")
        answer = callers.identify(uploaded_side(), false_alarm_rate=rate)
        candidates = [{"name": name, "llr": llr} for name, llr in answer.candidates]
        return {"name": answer.name, "candidates": candidates, "reason": answer.reason, "warnings": answer.warnings}

    @app.errorhandler(kwfast.InputError)
    def bad_input(error):
        return {"error": str(error)}, 400

    @app.errorhandler(HTTPException)
    def bad_request(error):
        return {"error": error.description}, error.code

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve a watch-list over HTTP, to this machine alone.")
    parser.add_argument("list")
    parser.add_argument("--model", help='a file or "pretrained", to start a new list')
    parser.add_argument("--port", type=int, default=8000)
    options = parser.parse_args()
    model = kwfast.load(options.model) if options.model else None
    create_app(kwfast.WatchList(options.list, model)).run("127.0.0.1", options.port)
