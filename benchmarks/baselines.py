"""The plain PyTorch that speed.py measures against. Each prints seconds, and imports nothing of farshore."""

import sys
import time

import torch


def train(folder: str, epochs: str, workers: str, device: str = "cpu") -> float:
    """DomainBed's way: ImageFolder, PIL augmentation image by image, Adam. Seconds per image."""
    import timm
    from torchvision import datasets, transforms

    augment = transforms.Compose(
        [
            transforms.RandomResizedCrop(224, scale=(0.7, 1.0)),
            transforms.RandomHorizontalFlip(),
            transforms.ColorJitter(0.3, 0.3, 0.3, 0.3),
            transforms.RandomGrayscale(),
            transforms.ToTensor(),
            transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
        ]
    )
    images = datasets.ImageFolder(folder, augment)
    loader = torch.utils.data.DataLoader(
        images, 32, shuffle=True, drop_last=True, num_workers=int(workers), persistent_workers=workers != "0"
    )
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=len(images.classes)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 5e-5)
    started = time.perf_counter()
    for _ in range(int(epochs)):
        for x, y in loader:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(x.to(device)), y.to(device))
            loss.backward()
            optimizer.step()
            loss.item()
    return (time.perf_counter() - started) / (int(epochs) * len(loader) * 32)


def forward(images: str) -> float:
    """The default backbone on one tensor that is already in memory, for so many images."""
    from transformers import AutoModel

    model, x = AutoModel.from_pretrained("facebook/dinov2-small").eval(), torch.randn(32, 3, 224, 224)
    with torch.inference_mode():
        model(x)
        started = time.perf_counter()
        for done in range(0, int(images), 32):
            model(x[: int(images) - done])
    return time.perf_counter() - started


if __name__ == "__main__":
    print({"train": train, "forward": forward}[sys.argv[1]](*sys.argv[2:]))
