"""What a GPU would run, checked without one: the traced step, the start-up checks and the Makefile."""

import os
import subprocess

import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

from mmn_tf.config import MmnConfig, MpcmConfig, TrainingConfig
from mmn_tf.errors import UserError
from mmn_tf.ops import backend
from mmn_tf.training import strategy
from tests.helpers import ROOT, TINY
from tests.training.helpers import create_trainer


def trace_step(trainer):
    return tf.function(trainer.run_step, autograph=False).get_concrete_function(
        trainer.distribute_dataset(0).element_spec
    )


def find_gpu_kernel(op):
    def accepts(constraint):
        return op.node_def.attr[constraint.name].type in constraint.allowed_values.list.type

    registered = kernels.get_registered_kernels_for_op(op.type).kernel
    candidates = [k for device in ("GPU", "DEFAULT") for k in registered if k.device_type == device]
    return next((kernel for kernel in candidates if all(map(accepts, kernel.constraint))), None)


def list_host_flags(op, arguments):
    """For each tensor of `arguments` (the op's inputs or outputs), whether its GPU kernel keeps it in host memory."""
    kernel, attributes = find_gpu_kernel(op), op.node_def.attr
    assert kernel is not None, f"{op.type} has no GPU kernel for {op.node_def}"
    return [
        argument.name in kernel.host_memory_arg
        for argument in arguments
        for _ in range(attributes[argument.number_attr].i if argument.number_attr else 1)
    ]


def is_on_host(tensor):
    if tensor.op.type == "Placeholder":
        return tensor.dtype in (tf.int32, tf.resource)
    return list_host_flags(tensor.op, tensor.op.op_def.output_arg)[tensor.value_index]


def list_live_operations(graph):
    operations, stack = set(), [tensor.op for tensor in graph.outputs] + list(graph.control_outputs)
    while stack:
        if (op := stack.pop()) not in operations:
            operations.add(op)
            stack += [tensor.op for tensor in op.inputs] + op.control_inputs
    return operations


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this TensorFlow registers no GPU kernels")
@pytest.mark.parametrize("model_config", [MmnConfig(units=3), MpcmConfig(units=3)], ids=lambda config: config.name)
def test_cudnn_step_has_gpu_kernels_and_no_device_to_host_copy(model_config, monkeypatch):
    monkeypatch.setattr("keras.src.backend.tensorflow.rnn._is_gpu_available", lambda: True)
    config = TrainingConfig(warmup_steps=2, decay="cosine", weight_decay=0.1, weight_average=0.9)
    graph = trace_step(create_trainer(model_config, config, backend=backend.Backend.CUDNN)).graph
    operations = [op for op in list_live_operations(graph) if op.type != "Placeholder"]
    types = {op.type for op in operations}
    assert {"CudnnRNNV3", "CudnnRNNBackpropV3"} <= types
    assert not types & {"BatchMatMulV3", "While", "StatelessWhile", "If", "StatelessIf", "Assert"}
    copies = [
        f"{tensor.name} -> {op.name}"
        for op in operations
        for tensor, needs_host in zip(op.inputs, list_host_flags(op, op.op_def.input_arg), strict=False)
        if needs_host and tensor.dtype != tf.resource and tensor.op.type != "Const" and not is_on_host(tensor)
    ]
    assert not copies, "\n".join(sorted(copies))


def test_several_gpus_reduce_the_gradient_with_one_nccl_all_reduce(monkeypatch):
    trainer = create_trainer(MpcmConfig(units=3, characters=False), TrainingConfig(), replica_count=2)
    with monkeypatch.context() as patched:
        patched.setattr(tf.config, "get_visible_devices", lambda kind: ["GPU:0", "GPU:1"])
        trainer.strategy.extended._cross_device_ops = strategy._create_gpu_all_reduce()
    reductions = [op for op in trace_step(trainer).graph.get_operations() if op.type == "NcclAllReduce"]
    assert [op.device[-5:] for op in reductions] == ["CPU:0", "CPU:1"]
    assert all(op.inputs[0].op.device == op.device for op in reductions)


def test_gpus_get_memory_growth_and_true_float32(monkeypatch):
    calls = []
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["first", "second"])
    for name in ("set_memory_growth", "enable_tensor_float_32_execution"):
        monkeypatch.setattr(tf.config.experimental, name, lambda *arguments: calls.append(arguments))
    backend.configure_gpus()
    assert set(calls) == {(False,), ("first", True), ("second", True)}


@pytest.fixture
def install_driver(tmp_path, monkeypatch):
    """Puts an `nvidia-smi` with the given exit status on PATH."""

    def install(exit_status, visible_devices):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nexit {exit_status}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
        if visible_devices is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
        monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind=None: [] if kind == "GPU" else cpus)

    cpus = tf.config.list_physical_devices("CPU")
    return install


@pytest.mark.parametrize(
    ("exit_status", "visible_devices", "expects_gpu"),
    [(0, None, True), (0, "1", True), (0, "", False), (0, "-1", False), (9, None, False)],
)
def test_make_and_training_agree_on_whether_a_gpu_is_expected(
    install_driver, exit_status, visible_devices, expects_gpu
):
    install_driver(exit_status, visible_devices)
    commands = subprocess.check_output(["make", "--dry-run", "--always-make", "train-race"], cwd=ROOT, text=True)
    assert ("'.[dev,gpu]'" if expects_gpu else "'.[dev]'") in commands
    if expects_gpu:
        with pytest.raises(UserError, match=r"no usable GPU.*\.\[gpu\].*CUDA_VISIBLE_DEVICES="):
            strategy.create_strategy()
    else:
        assert strategy.create_strategy(1).num_replicas_in_sync == 1


def test_training_with_a_driver_and_no_gpu_exits_before_it_writes_a_run(install_driver, mmn, tmp_path):
    install_driver(0, None)
    assert "no usable GPU" in mmn("train", *TINY, "--train_data=sample:dev", f"--run_dir={tmp_path / 'run'}", status=2)
    assert not (tmp_path / "run" / "run.json").exists()


def test_error_names_gpu_without_kernels(monkeypatch):
    def fail(x):
        raise tf.errors.InternalError(None, None, "no kernel image is available\nstack")

    monkeypatch.setattr(tf, "tanh", fail)
    with pytest.raises(UserError, match=r"CPU:1 cannot run .*\(no kernel image is available\)"):
        strategy._check_gpu_kernels(("CPU:1",))
