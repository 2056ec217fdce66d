"""fl_model compile, as far as it can be checked without the frameworks. tests/reference/ runs its output."""

import ast
import json

import idle
import pytest
from idle import HOSTILE, Model, small
from support import refused, run, run_json, snapshot


def test_it_takes_idles_flags_and_then_trains(tmp_path):
    idle.prepare(small(), tmp_path)
    run("fl_model", "compile", "--framework=tf", "--input=model", "--compile_out=out/m", cwd=tmp_path)
    assert list(snapshot(tmp_path / "out")) == ["m.py"] and not (tmp_path / "runs").exists()
    flags = ["--framework=caffe", "--input=model.dlmdl", "--compile_out=out/m", "--log_out=log", "-r"]
    run("fl_model", "compile", *flags, "--set", "rounds=2", cwd=tmp_path)
    assert 'net: "out/m_net.prototxt"' in (tmp_path / "out/m_sol.prototxt").read_text()
    assert len((tmp_path / "log/metrics.jsonl").read_text().splitlines()) == 2
    assert run_json("fl_model", "compile", "model", cwd=tmp_path) == {"files": ["model.py"]}


def test_bad_usage_is_refused(tmp_path):
    path = small().write(tmp_path / "m.dlmdl")
    refused("fl_model", "compile", words=["--input"])
    refused("fl_model", "compile", "--input=absent", words=["absent.dlmdl"], cwd=tmp_path)
    refused("fl_model", "compile", path, "--framework=mxnet", words=["tf or caffe", "mxnet"])
    refused("fl_model", "compile", path, "--set=rounds=1", words=["-r"])
    refused("fl_model", "compile", small().write(path, iteration=None), words=["iteration"])


def test_names_and_paths_stay_text_in_the_script(tmp_path):
    def compiled(text):
        model = Model(name=text + "0", num_steps=28, hidden_size=4).add("lstm", text + "1").add("static_rnn")
        model.add("fc", text + "2", num_output=10).end()
        model.write(tmp_path / "m.dlmdl", data_path=text, checkpoint_path=text)
        run("fl_model", "compile", "m", f"--log_out={text}", cwd=tmp_path)
        return list(ast.walk(ast.parse((tmp_path / "m.py").read_text())))

    plain, hostile = compiled("plain"), compiled(HOSTILE)
    assert list(map(type, plain)) == list(map(type, hostile))
    assert sum(isinstance(node, ast.Constant) and node.value == HOSTILE for node in hostile) == 3


def test_names_and_paths_stay_text_in_the_prototxt(tmp_path):
    model = Model().add("fc", HOSTILE, num_output=10).end()
    model.write(tmp_path / "m.dlmdl", data_path=HOSTILE)
    run("fl_model", "compile", "m", "--framework=caffe", cwd=tmp_path)
    lines = [line.strip().split(": ", 1) for line in (tmp_path / "m_net.prototxt").read_text().splitlines()]
    texts = [ast.literal_eval("b" + line[1]).decode() for line in lines if line[0] in ("name", "source")]
    assert texts == ["m", "Input", HOSTILE, HOSTILE.replace("\n", "?"), "Loss", "Loss_accuracy"]


def test_caffe_gets_a_list_of_the_pictures(tmp_path):
    path = idle.prepare(idle.branching(), tmp_path)
    run("fl_model", "compile", path, "--framework=caffe", cwd=tmp_path)
    assert (tmp_path / "model_train.txt").read_text().splitlines()[13] == "image_13.png 3"
    (tmp_path / "test/image_2.png").unlink()
    refused("fl_model", "compile", path, "--framework=caffe", words=["labels.txt:3", "image_2"], cwd=tmp_path)


def with_fc(**attributes):
    model = small()
    model["Conv"]["attributes"]["regularizer"] = {"type": "L2", "weight": 0.1}
    model["Fc"]["attributes"].update(attributes)
    return model


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (idle.recurrent("lstm"), ["layer Cell", "lstm"]),
        (idle.recurrent("gru", "ptb_input"), ["layer Input", "ptb_input"]),
        (small(clip_grad=5), ["layer Optimizer", "clip_grad"]),
        (small("sgd", "meansquareloss"), ["layer Loss", "softmaxwithloss"]),
        (with_fc(regularizer={"type": "L1", "bias": 0.1}), ["layer Fc", "L1 and L2"]),
        (with_fc(initializer={"weight": {"type": "truncated_normal"}}), ["layer Fc", "truncated_normal"]),
    ],
)
def test_what_caffe_cannot_express_is_refused_by_name(model, words, tmp_path):
    path = model.write(tmp_path / "m.dlmdl")
    refused("fl_model", "compile", path, "--framework=caffe", words=words, cwd=tmp_path)
    assert list(snapshot(tmp_path)) == ["m.dlmdl"]
    assert json.loads(run("fl_model", "compile", path, "--json", cwd=tmp_path).stdout)["files"] == ["m.py"]
