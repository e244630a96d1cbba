"""What taxasieve's speed is compared with. Rates are images a second on all allowed cores.

The other networks have random weights, which take the same time as trained ones.
"""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from taxasieve.core.threads import allowed_cores


def _rate(step, images, seconds=8):
    """After one call to warm up, repeat `step`, which handles `images` images."""
    step()
    start, calls = time.perf_counter(), 0
    while calls < 3 or time.perf_counter() - start < seconds:
        step()
        calls += 1
    return calls * images / (time.perf_counter() - start)


def _timm(name):
    import timm
    import torch

    torch.set_num_threads(allowed_cores())
    return timm.create_model(name, num_classes=121)


def resnet_rate():
    """ResNet-18 at 224 px in PyTorch, on a batch that is already in memory."""
    import torch

    model, pixels = _timm("resnet18").eval(), torch.rand(16, 3, 224, 224)
    with torch.inference_mode():
        return _rate(lambda: model(pixels), len(pixels))


def inception_rate():
    """InceptionV3 at 299 px on ONNX Runtime, on a batch that is already in memory."""
    import onnxruntime as ort
    import torch

    from taxasieve.networks.timm.export import to_onnx

    pixels = torch.rand(8, 3, 299, 299)
    options = ort.SessionOptions()
    options.intra_op_num_threads = allowed_cores()
    network = to_onnx(_timm("inception_v3"), {"pixels": pixels[:1]}, ["logits"])
    session = ort.InferenceSession(network, options)
    return _rate(lambda: session.run(None, {"pixels": pixels.numpy()}), len(pixels))


def matrix_gflops():
    """The float32 rate of one large matrix product."""
    import torch

    torch.set_num_threads(allowed_cores())
    matrix = torch.rand(2048, 2048)
    return _rate(lambda: matrix @ matrix, 2 * 2048**3 / 1e9, seconds=3)


def bare_engine_rate(model_folder, images):
    """The model's first trunk and head, on one view of `images`, already framed in memory."""
    from taxasieve.imaging.preprocessing import SIZE_FEATURES, measure, prepare
    from taxasieve.imaging.viewing import Viewer
    from taxasieve.networks.engine import Engine, Extractor
    from taxasieve.prediction.model_folder import open_model

    model = open_model(model_folder)
    member, cores = model.manifest.members[0], allowed_cores()
    trunk = Extractor(model.folder / member.trunk, member.framing, member.size)
    head = Engine(model.folder / member.head)
    particles = [prepare(pixels, model.manifest.colour) for pixels in images]
    groups = [particles[start : start + 128] for start in range(0, len(particles), 128)]
    batches = [
        (
            trunk.frames(Viewer(g), np.arange(len(g))),
            measure(g)[:, :SIZE_FEATURES].copy(),
        )
        for g in groups
    ]

    def classify(batch):
        return head(features=trunk.of_frames(batch[0]), sizes=batch[1])

    with ThreadPoolExecutor(cores) as pool:
        return _rate(lambda: list(pool.map(classify, batches)), len(particles))
