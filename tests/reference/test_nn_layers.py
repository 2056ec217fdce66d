"""Described models' layers, losses and rules agree with PyTorch, forward and backward, on every path."""

import math
import random
import subprocess
from functools import cache

import pytest
import torch
from nn_driver import DRIVER, PATHS_AND_THREADS
from nn_graphs import Combine, Fit, Loss, Twin, compare, make_twin


@cache
def places():
    """The paths that this CPU can run."""

    def runs(path):
        job = '{"channels":1,"height":1,"width":1,"threads":1,"max_batch":1,"optimizer":{"name":"sgd"}}'
        done = subprocess.run(
            [DRIVER, "train", job], input=b"", capture_output=True, env={"FLURRY_CPU": path}, check=False
        )
        return b"this CPU cannot run" not in done.stderr

    return [where for where in PATHS_AND_THREADS if runs(where[0])]


def layer(kind, **settings):
    return {"kind": kind} | settings


def window(kernel, stride=1, padding=0):
    return {"kernel": kernel, "stride": stride, "padding": padding}


def conv(outputs, *sizes, **more):
    return layer("convolution", outputs=outputs, **window(*sizes), **more)


def linear(outputs, **more):
    return layer("linear", outputs=outputs, **more)


def lrn(size, beta=0.75, **more):
    return layer("lrn", size=size, alpha=0.9, beta=beta, k=1.5, **more)


PICTURE, STEM = (3, 12, 15), conv(6, 3, 1, 1)
POINTWISE = [
    layer("leaky_relu", slope=0.2),
    layer("leaky_relu", slope=-1),
    layer("elu", slope=0.7),
    layer("prelu"),
    layer("prelu", shared=True),
    layer("sigmoid"),
    layer("tanh"),
    layer("scale", slope=-2.5),
]
ON_PICTURES = [
    *POINTWISE,
    conv(10, 3, 2, 1, groups=2),
    conv(12, 3, 1, 1, groups=6, unbiased=True),
    conv(7, 4, fit=Fit.SAME),
    conv(19, 3, 2, fit=Fit.SAME),
    conv(7, 5, fit=Fit.SAME),
    conv(7, 1, across=window(5, 2, 2)),
    *(
        layer(kind, **settings)
        for kind in ("max_pool", "average_pool")
        for settings in (
            window(3, 2, 1),
            window(3, 2) | {"fit": Fit.CEIL},
            window(3, 2, 1) | {"fit": Fit.CEIL},
            window(2, 4, 1) | {"fit": Fit.CEIL},
            window(4, 2) | {"fit": Fit.SAME},
            window(3, 1) | {"fit": Fit.SAME},
            window(1) | {"across": window(3, 2, 1)},
            {"fit": Fit.GLOBAL},
        )
    ),
    layer("max_pool", **window(2, 2)),
    lrn(5),
    lrn(35, 0.5),
    lrn(3, within=True),
    lrn(5, 1.25, within=True),
    layer("batch_norm", epsilon=0.01, momentum=0.3),
    layer("reshape", channels=9, height=-1, width=4),
    *(layer("slice", axis=axis, first=2, outputs=3) for axis in range(3)),
    *(layer("concat", axis=axis, inputs=["n0", "n0"]) for axis in range(3)),
    layer("concat", axis=0, inputs=["input", "n0", "input"]),
    *(
        layer("reduction", axes=axes, combination=how)
        for axes, how in zip((1, 6, 2, 4, 5), (0, 2, 3, 4, 5), strict=True)
    ),
    *(layer(kind, outputs=21, last_step=last) for kind in ("lstm", "gru", "rnn") for last in (False, True)),
]


def title(settings):
    return " ".join(f"{key}={value}" for key, value in settings.items()).removeprefix("kind=")


@pytest.mark.parametrize("tested", ON_PICTURES, ids=title)
def test_a_layer_on_pictures(tested):
    compare(make_twin(PICTURE, [STEM, tested, layer("scale", slope=0.2), linear(5)]), [3], places())


@pytest.mark.parametrize(
    "tested", [*POINTWISE, linear(9, unbiased=True), layer("batch_norm"), lrn(3)], ids=title
)
def test_a_layer_on_vectors(tested):
    compare(make_twin((37, 1, 1), [linear(29), tested, linear(7)]), [13], places())


@pytest.mark.parametrize("how", [Combine.SUM, Combine.PRODUCT, Combine.MAX])
@pytest.mark.parametrize("maker", [linear(29), STEM], ids=title)
def test_elementwise(how, maker):
    join = layer("elementwise", combination=how, inputs=["n0", "n1", "n0"])
    compare(make_twin(PICTURE, [maker, maker, join, linear(7)]), [4], places())


@pytest.mark.parametrize("ending", [[], [layer("relu")]], ids=["alone", "then relu"])
def test_convolutions_pooled_with_no_relu_between(ending):
    halve = [layer("max_pool", **window(2, 2), fit=Fit.CEIL), *ending]
    compare(make_twin((1, 28, 28), [conv(20, 5), *halve, conv(50, 5), *halve, linear(10)]), [5], places())


STACKS = {
    "lstm": [layer("lstm", outputs=32), layer("lstm", outputs=19, one_bias=True, forget_bias=1.0)],
    "gru": [layer("gru", outputs=17, one_bias=True), layer("gru", outputs=16)],
    "rnn": [layer("rnn", outputs=40), layer("rnn", outputs=9, one_bias=True)],
}


@pytest.mark.parametrize("name", STACKS)
def test_a_stack_over_an_images_rows(name):
    first, second = STACKS[name]
    twin = make_twin((1, 28, 28), [first, second | {"last_step": True}, linear(10)])
    compare(twin, [70, 3, 41], places(), rate=0.1)


@pytest.mark.parametrize("sums_steps", [False, True])
@pytest.mark.parametrize("name", STACKS)
def test_a_stack_over_words(name, sums_steps):
    layers = [layer("embedding", items=53, outputs=11), *STACKS[name], layer("scores", outputs=53)]
    optimizer = {"name": "sgd", "clip_value": 0.05}
    compare(
        make_twin((1, 1, 1), layers, steps=6), [5, 2, 4], places(), {"sums_steps": sums_steps}, optimizer, 0.3
    )


@pytest.mark.parametrize("features", [0, 13])
def test_a_table_with_ids(features):
    join = layer("concat", axis=0, inputs=["input"] * bool(features) + ["n0", "n1"])
    embeddings = [layer("embedding", outputs=size, inputs=["input"]) for size in (5, 1)]
    layers = [*embeddings, join, linear(20), layer("relu"), linear(1)]
    twin = make_twin((features, 1, 1), layers, items=97, id_columns=7)
    compare(twin, [9, 4, 9], places(), {"loss": Loss.SIGMOID}, {"name": "adagrad", "epsilon": 0.01}, 0.05)


@pytest.mark.parametrize("outputs", [1, 6])
@pytest.mark.parametrize("targets", [False, True])
@pytest.mark.parametrize("loss", [Loss.SIGMOID, Loss.SQUARED])
def test_losses_with_targets(loss, targets, outputs):
    twin = make_twin((9, 1, 1), [linear(outputs), layer("scale", slope=20)])
    compare(twin, [31], places(), {"loss": loss, "targets": targets})


def test_top_k():
    compare(make_twin((9, 1, 1), [linear(11)]), [200], places(), {"top_k": 3})


@pytest.mark.parametrize(
    "optimizer",
    [
        {"name": "nesterov", "momentum": 0.9, "weight_decay": 0.01},
        {"name": "adadelta", "rho": 0.9, "epsilon": 1e-3, "weight_decay": 0.01},
        {"name": "rmsprop", "rho": 0.95, "epsilon": 0.1},
        {"name": "rmsprop", "rho": 0.95, "epsilon": 0.1, "momentum": 0.7},
        {"name": "adagrad", "epsilon": 1e-8, "accumulator": 0.1},
        {"name": "sgd"},
        {"name": "sgd", "clip_value": 0.02, "clip": 0.5, "weight_decay": 0.01},
    ],
    ids=title,
)
def test_rules_with_penalties(optimizer):
    penalties = [{"weight": {"l1": 0.01}, "bias": {"l2": 0.2}}, {"weight": {"l2": 0.1}}]
    layers = [linear(29, **penalties[0]), layer("tanh"), linear(7, **penalties[1])]
    compare(make_twin((37, 1, 1), layers), [13] * 6, places(), optimizer=optimizer, rate=0.03)


def draw_window(draw, side):
    kernel = draw.randint(1, min(side, 4))
    return window(kernel, draw.randint(1, 2), draw.randint(0, kernel // 2))


def draw_layer(draw, twin, source):
    shape = twin.shape_of(source)
    axis = draw.randrange(3)
    slide = draw_window(draw, min(shape[1:])) | draw.choice([{}, {"across": draw_window(draw, shape[2])}])
    groups = draw.choice([count for count in (1, 1, 2, 3) if shape[0] % count == 0])
    peers = [name for name in twin.probes if twin.shape_of(name) == shape]
    first = draw.randrange(shape[axis])
    return {"inputs": [source]} | draw.choice(
        [
            layer(
                "convolution",
                outputs=groups * draw.randint(1, 9),
                groups=groups,
                unbiased=draw.random() < 0.3,
                **slide,
            ),
            layer(draw.choice(["max_pool", "average_pool"]), fit=draw.choice([Fit.FLOOR, Fit.CEIL]), **slide),
            draw.choice([*POINTWISE, layer("relu")]),
            draw.choice([lrn(3), lrn(3, within=True), layer("batch_norm", epsilon=0.1)]),
            layer("concat", axis=axis, inputs=[source, draw.choice(peers)]),
            layer("elementwise", combination=draw.randrange(3), inputs=[draw.choice(peers), source]),
            layer("slice", axis=axis, first=first, outputs=draw.randint(1, shape[axis] - first)),
            layer("reshape", channels=shape[2], height=shape[0], width=-1),
            layer("reduction", axes=1 << axis, combination=Combine.MEAN),
            layer(
                draw.choice(["lstm", "gru", "rnn"]),
                outputs=draw.randint(1, 20),
                last_step=draw.random() < 0.5,
            ),
            linear(draw.randint(1, 40), unbiased=draw.random() < 0.3),
        ]
    )


def random_twin(seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    twin = Twin((draw.randint(1, 4), draw.randint(3, 9), draw.randint(3, 9)))
    twin.add(draw.choice([conv(draw.randint(2, 18), 3, 1, 1), layer("rnn", outputs=12), layer("prelu")]))
    for _ in range(draw.randint(3, 8)):
        twin.add(draw_layer(draw, twin, draw.choice(list(twin.probes)[-3:])))
    ends = [name for name in twin.probes if all(name not in other["inputs"] for other in twin.layers)]
    flat = [
        twin.add(layer("reshape", channels=math.prod(twin.shape_of(name)), height=1, width=1, inputs=[name]))
        for name in ends
    ]
    twin.add(linear(5) if len(flat) == 1 else layer("concat", axis=0, inputs=flat))
    twin.add(linear(4))
    return twin


@pytest.mark.parametrize("seed", range(60))
def test_a_random_graph_with_branches(seed):
    compare(random_twin(seed), [5, 2], places())
