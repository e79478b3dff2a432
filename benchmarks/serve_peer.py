"""The peer of `rnnlab serve`: the same classifier in plain PyTorch behind FastAPI, with the same uvicorn options."""

import socket
import sys

import torch
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

import rnnlab


class PredictRequest(BaseModel):
    inputs: list[str]


def create_app(predictor, is_async):
    """Copy the weights of `predictor`, a bidirectional LSTM with `mean_max` pooling, into torch.nn's modules."""
    encoder = predictor.task.preprocessor.encoder
    labels = predictor.task.preprocessor.target.labels
    embedding = predictor.model.input.embedding
    lstm = torch.nn.LSTM(embedding.embedding_dim, predictor.config.model.hidden, bidirectional=True)
    lstm.load_state_dict(predictor.model.recurrent.layers.state_dict())
    head = torch.nn.Linear(4 * lstm.hidden_size, len(labels))
    head.load_state_dict(predictor.model.head.output.state_dict())

    @torch.inference_mode()
    def classify_text(text):
        ids = torch.tensor([encoder.token_ids.get(word, 0) for word in encoder.tokenizer.split(text)])
        outputs, _ = lstm(embedding(ids))
        probabilities = head(torch.cat([outputs.mean(0), outputs.amax(0)])).softmax(0).tolist()
        by_label = dict(zip(labels, probabilities, strict=True))
        return {"prediction": max(by_label, key=by_label.get), "probabilities": by_label}

    def predict_in_thread_pool(request: PredictRequest):
        return {"predictions": [classify_text(text) for text in request.inputs]}

    async def predict_on_event_loop(request: PredictRequest):
        return predict_in_thread_pool(request)

    app = FastAPI()
    app.post("/predict")(predict_on_event_loop if is_async else predict_in_thread_pool)
    return app


def main(run_directory, route_style):
    torch.set_num_threads(1)  # the fastest for one short text
    app = create_app(rnnlab.load(run_directory), is_async=route_style == "async")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, proxy_headers=False)).run([listener])


if __name__ == "__main__":
    main(*sys.argv[1:])
