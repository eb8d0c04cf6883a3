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


def _batch(images, view):
    stacked = torch.stack([TO_TENSOR(view(image)) for image in images])
    return stacked.contiguous(memory_format=torch.channels_last)


def finetune(folder, epochs):
    (paths, y), (tests, y_test) = (shared.load_photos(f"{folder}/{p}") for p in ("train", "test"))
    torch.manual_seed(0)
    start, labels = time.perf_counter(), torch.tensor(y)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=int(y.max()) + 1)
    model.to(memory_format=torch.channels_last)
    images = [Image.open(path).convert("RGB") for path in paths]
    varied = transforms.Compose(
        [transforms.RandomResizedCrop(224, (0.5, 1)), transforms.RandomHorizontalFlip()]
    )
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
    centred = transforms.Compose([transforms.Resize(224), transforms.CenterCrop(224)])
    with torch.inference_mode():
        logits = [model.eval()(_batch([Image.open(p).convert("RGB")], centred)) for p in tests]
    return {"seconds": seconds, "probabilities": torch.cat(logits).softmax(1), "labels": y_test}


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
