import time

import numpy as np
import timm
import torch
from PIL import Image
from torchvision import transforms

from benchmarks.workers import shared

TO_TENSOR = transforms.Compose(
    [transforms.ToTensor(), transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
)
WHOLE_FRAME = transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC)


def _open(paths):
    return [Image.open(path).convert("RGB") for path in paths]


def _sixteens(paths):
    return (paths[start : start + 16] for start in range(0, len(paths), 16))


def _batch(images, view):
    stacked = torch.stack([TO_TENSOR(view(image)) for image in images])
    return stacked.contiguous(memory_format=torch.channels_last)


def finetune(folder, epochs, name):
    (paths, y), (tests, y_test) = (shared.load_photos(f"{folder}/{p}") for p in ("train", "test"))
    torch.manual_seed(0)
    start, labels = time.perf_counter(), torch.tensor(y)
    model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=int(y.max()) + 1)
    if "mobilenet" in name:
        # timm scales this layer by the number of classes, so with few it starts far too large.
        model.get_classifier().reset_parameters()
    model.to(memory_format=torch.channels_last)
    images = [WHOLE_FRAME(image) for image in _open(paths)]
    flips = transforms.RandomVerticalFlip(), transforms.RandomHorizontalFlip()
    varied = transforms.Compose(flips)
    optimiser, steps = torch.optim.AdamW(model.parameters()), epochs * -(-len(y) // 16)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, total_steps=steps)
    for _ in range(epochs):
        for rows in torch.randperm(len(y)).split(16):
            logits = model(_batch([images[row] for row in rows], varied))
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(logits, labels[rows]).backward()
            optimiser.step()
            schedule.step()
    seconds = time.perf_counter() - start
    with torch.inference_mode():
        logits = [model.eval()(_batch(_open(some), WHOLE_FRAME)) for some in _sixteens(tests)]
    return {"seconds": seconds, "probabilities": torch.cat(logits).softmax(1), "labels": y_test}


def linear(folder):
    """Logistic regression on DINOv2's class token and the mean of its patches."""
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, StandardScaler
    from transformers import Dinov2Model

    @torch.inference_mode()
    def features(paths):
        model = Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
        batches = (_batch(_open(some), WHOLE_FRAME) for some in _sixteens(paths))
        tokens = (model(batch).last_hidden_state for batch in batches)
        return np.vstack([np.hstack([t[:, 0], t[:, 1:].mean(1)]) for t in tokens]).astype(float)

    head = LogisticRegressionCV(Cs=np.logspace(-4, 4, 17), scoring="neg_log_loss", max_iter=1000)
    train, test = (shared.load_photos(f"{folder}/{part}") for part in ("train", "test"))
    pipeline = make_pipeline(FunctionTransformer(features), StandardScaler(), head)
    return shared.fit_and_predict(pipeline, *train, *test)


def backbone(name):
    """The makers' own implementations, at whichever batch size is fastest."""
    if name.startswith("timm/"):
        model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
        forward = model.to(memory_format=torch.channels_last)
    else:
        from transformers import AutoModel

        model = AutoModel.from_pretrained(name).eval()

        def forward(x):
            return model(x).pooler_output

    device = "cuda" if torch.cuda.is_available() else "cpu"
    images = _batch([shared.test_card()] * 32, np.asarray)
    model.to(device)

    def features(size):
        return torch.cat([forward(x.to(device)).cpu() for x in images.split(size)])

    with torch.inference_mode():
        rates = [shared.best_rate(lambda n=size: features(n), 32, 3) for size in (4, 16, 32)]
        return {"rate": max(rates), "features": features(32)[0]}


def one_photo():
    """Only the backbone, on a tensor that is already prepared."""
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    with torch.inference_mode():
        return {"latency": shared.median_seconds(model, _batch([shared.test_card()], np.asarray))}
