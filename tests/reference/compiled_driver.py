"""Runs what `fl_model compile` wrote. It needs the TensorFlow environment, which is slow to start, so it
answers many requests: each a line of JSON, with a function of this file, a folder and arguments."""

import contextlib
import io
import json
import os
import runpy
import struct
import sys
import traceback

import cv2
import numpy as np


def script(*arguments):
    """The JSON lines that model.py prints."""
    sys.argv = ["model.py", *arguments]
    with contextlib.redirect_stdout(io.StringIO()) as out:
        runpy.run_path("model.py", run_name="__main__")
    return [json.loads(line) for line in out.getvalue().splitlines()]


def keras_logits(weights, images):
    """`images` are as the model takes them, channels first."""
    names = runpy.run_path("model.py")
    model = names["build_model"]()
    names["load_flurry_weights"](model, names["Path"](weights))
    return np.asarray(model(np.load(images).transpose(0, 2, 3, 1))).tolist()


def layer_types(net):
    loaded = cv2.dnn.readNetFromCaffe(net)
    return list(loaded.getLayerTypes())


def field(number, content):
    size, prefix = len(content), bytearray()
    for value in (number << 3 | 2, size):
        while value > 127:
            prefix.append(value & 127 | 128)
            value >>= 7
        prefix.append(value)
    return bytes(prefix) + content


def blob(tensor):
    """A BlobProto. Its sizes are padded varints, of four bytes each."""
    sizes = b"".join(
        struct.pack("4B", *(n >> s & 127 | 128 * (s < 21) for s in (0, 7, 14, 21))) for n in tensor.shape
    )
    return field(7, field(1, sizes)) + field(5, tensor.astype("<f4").tobytes())


def opencv_logits(weights, images):
    """`weights` is an .npz file with Flurry's tensors, which have Caffe's layouts."""
    tensors, layers = np.load(weights), {}
    for name in {key.rpartition(".")[0] for key in tensors}:
        own = {key.rpartition(".")[2]: tensors[key] for key in tensors if key.rpartition(".")[0] == name}
        learnt = [own[key] for key in ("weight", "bias") if key in own]
        if "running_mean" in own:
            layers[f"{name}_scale"], learnt = learnt, [own["running_mean"], own["running_var"], np.ones(1)]
        layers[name] = learnt
    with open("model.caffemodel", "wb") as out:
        for name, blobs in layers.items():
            out.write(field(100, field(1, name.encode()) + b"".join(field(7, blob(one)) for one in blobs)))
    net = cv2.dnn.readNetFromCaffe("model_deploy.prototxt", "model.caffemodel")
    logits = []
    for image in np.load(images):
        net.setInput(image[None])
        logits.append(net.forward().ravel().tolist())
    return logits


if __name__ == "__main__":
    for request in sys.stdin:
        function, folder, *arguments = json.loads(request)
        os.chdir(folder)
        try:
            answer = {"result": globals()[function](*arguments)}
        except (Exception, SystemExit):
            answer = {"failure": traceback.format_exc()}
        print(json.dumps(answer), flush=True)
