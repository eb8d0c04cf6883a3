"""RealMLP, and when run as a program, a plain FastAPI handler around it."""

import pickle
import socket
import sys
from pathlib import Path

import pandas as pd
import uvicorn
from fastapi import FastAPI
from pytabkit import RealMLP_TD_Classifier

from benchmarks.workers.shared import fit_and_predict, load_table, median_seconds


def _model():
    return RealMLP_TD_Classifier(use_ls=False, val_metric_name="cross_entropy", random_state=0)


def table(folder):
    X, y, X_test, y_test = load_table(folder)
    text = X.select_dtypes(exclude="number").columns
    blanks = X.median(numeric_only=True).to_dict() | dict.fromkeys(text, "")
    X, X_test = (f.fillna(blanks).astype(dict.fromkeys(text, "category")) for f in (X, X_test))
    return fit_and_predict(_model(), X, y, X_test, y_test)


def one_row(folder, path):
    (X, y, X_test, _), model = load_table(folder), _model()
    model.fit(X, y)
    Path(path).write_bytes(pickle.dumps(model))
    return {"latency": median_seconds(model.predict_proba, X_test[:1])}


if __name__ == "__main__":
    app, fitted = FastAPI(), pickle.loads(Path(sys.argv[1]).read_bytes())

    # Not in threads, which its trainer is not safe in, and which would only contend for the cores.
    @app.post("/predict")
    async def predict(body: dict):
        return {"predictions": fitted.predict_proba(pd.DataFrame(body["rows"])).tolist()}

    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"Serving on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
