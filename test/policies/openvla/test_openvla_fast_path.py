"""What a CUDA graph needs, proved without a GPU; and the graph itself where there is one."""

from unittest.mock import MagicMock, call

import numpy as np
import pytest
import torch

from vla_ros import VlaRosError
from vla_ros.policies import cuda_graphs
from vla_ros.policies.openvla import fast

from support.vectors import Case

MODELS = [("openvla", {}), ("oft_film_aloha", {}), ("verl_discrete", {"attention": "causal"})]
INSTRUCTIONS = ["Put the Carrot on the plate", "open the top drawer and put the bowl inside it"]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def inputs(case, policy, instruction):
    views = [case.image(file) for file in case.files[: len(policy.contract.cameras)]]
    return policy._batch([views], [instruction], [case.input.get("proprio", [])], policy._decoding)


def halve_the_projector(policy):
    name = "projector.fc3.weight"
    policy.update_weights([(name, policy._named_weights()[name] / 2)], partial=True)


@pytest.mark.parametrize(("name", "options"), [*MODELS, ("verl_discrete", {"temperature": 1.6})])
def test_the_whole_step_is_one_graph_for_any_instruction_and_weights(
    vectors, graphs, name, options
):
    case = Case(vectors, name)
    policy = case.load(**options)
    whole = torch.compile(policy._network.step, fullgraph=True, dynamic=False)
    for instruction in INSTRUCTIONS:
        given = inputs(case, policy, instruction)
        found = whole(fast.padded(given), policy._decoding)
        expected = policy._plain_step(given, policy._decoding)
        np.testing.assert_allclose(found.hidden, expected.hidden, atol=2e-5)
        np.testing.assert_allclose(found.choices, expected.choices, atol=2e-5)
        halve_the_projector(policy)
    assert len(graphs) == 1


@pytest.mark.parametrize(("name", "options"), MODELS)
def test_the_step_reads_nothing_back_to_the_host(vectors, name, options):
    # Tensors on the meta device hold no values: a read, or a tensor left on the CPU, raises.
    case = Case(vectors, name)
    policy = case.load(dtype="bfloat16", **options)
    given = fast.padded(inputs(case, policy, "go"))
    policy._move(torch.device("meta"))
    output = policy._network.step(type(given)(*(t.to("meta") for t in given)), policy._decoding)
    assert output.choices.shape == (1, policy._decoding.values)


@pytest.mark.parametrize(("name", "options"), MODELS)
def test_after_warm_up_nothing_is_compiled_again(vectors, graphs, name, options):
    case = Case(vectors, name)
    quick, plain = case.load(fast_path="always", **options), case.load(**options)
    quick.warm_up()
    # One graph for each tower, one for Llama, and one more for its cached steps
    assert len(graphs) == (4 if name == "openvla" else 3)
    graphs.clear()
    for instruction in (*INSTRUCTIONS, "move it " * 40):
        observation = case.observation(instruction)
        np.testing.assert_allclose(
            quick.predict(observation), plain.predict(observation), atol=1e-4
        )
        for policy in (quick, plain):
            halve_the_projector(policy)
    quick.release()
    quick.resume()
    assert quick._fast is not None
    assert graphs == []


@pytest.mark.usefixtures("graphs")
def test_a_fast_path_that_disagrees_with_the_plain_one_is_caught_at_warm_up(vectors, monkeypatch):
    pad = fast.padded
    monkeypatch.setattr(
        fast, "padded", lambda given: pad(given._replace(lengths=given.lengths - 1))
    )
    with pytest.raises(VlaRosError, match="away from the plain path's"):
        Case(vectors, "openvla").load(fast_path="always").warm_up()


@pytest.mark.usefixtures("graphs")
@pytest.mark.parametrize(("name", "options"), MODELS)
@pytest.mark.parametrize("tolerance", [1e-3, float("inf")])
def test_a_fast_path_that_ignores_its_inputs_is_caught_at_warm_up(
    vectors, monkeypatch, name, options, tolerance
):
    monkeypatch.setattr(
        cuda_graphs.CapturedCall, "__call__", lambda self, *_: self._function(*self._buffers)
    )
    monkeypatch.setitem(fast._TOLERANCE, torch.float32, tolerance)
    with pytest.raises(VlaRosError, match=r"away from the plain path's|same output"):
        Case(vectors, name).load(fast_path="always", **options).warm_up()


def test_without_a_compiler_the_fast_path_runs_plain_blocks_and_says_why(vectors, caplog):
    def no_compiler(graph, inputs):
        raise RuntimeError("no C compiler")

    case = Case(vectors, "openvla")
    policy = case.load(fast_path="always")
    torch.compiler.reset()
    with torch.compiler.set_stance(force_backend=no_compiler):
        policy.warm_up()
        policy.release()
        policy.resume()
    assert policy._fast.blocks == fast.Blocks()
    assert caplog.text.count("needs gcc and Python.h") == 1
    assert "no C compiler" in caplog.text
    np.testing.assert_allclose(
        policy.predict(case.observation())[0], case.expected("_plain")["actions"]
    )


@pytest.mark.parametrize(("device", "tuned"), [("cuda", True), ("cpu", False)])
def test_llamas_block_is_tuned_on_cuda(monkeypatch, device, tuned):
    monkeypatch.setattr(torch, "compile", lambda _, options=None, **__: options)
    assert fast.compiled_blocks(torch.device(device)) == (
        None,
        {"coordinate_descent_tuning": tuned},
    )


def test_the_capture_is_on_the_stream_that_was_warmed(monkeypatch):
    captured, cuda = cuda_graphs.CapturedCall(lambda: None, [], torch.device("cpu")), MagicMock()
    monkeypatch.setattr(cuda_graphs, "torch", MagicMock(cuda=cuda))
    captured._capture()
    assert cuda.stream.call_args_list == [call(cuda.Stream.return_value)]
    assert cuda.graph.call_args.kwargs["stream"] is cuda.Stream.return_value


def test_a_stream_is_used_again_only_when_its_graph_is_gone(monkeypatch):
    def captured():
        made = cuda_graphs.CapturedCall(lambda: None, [], torch.device("cpu"))
        made._capture()
        return made

    cuda = MagicMock(**{"Stream.side_effect": MagicMock})
    monkeypatch.setattr(cuda_graphs, "torch", MagicMock(cuda=cuda))
    alive = [captured(), captured()]
    assert cuda.Stream.call_count == 2
    for _ in range(3):
        alive.pop()
        alive.append(captured())
    assert cuda.Stream.call_count == 2


def test_rounding_in_actions_near_zero_does_not_refuse_the_fast_path():
    hidden, decoding = torch.ones(1, 7, 4).bfloat16(), fast.Decoding("bidirectional", 1, 7)
    plain, rounded, wrong = (
        fast.StepOutput(hidden, torch.full((1, 7), value)) for value in (0.02, 0.03, 0.06)
    )
    assert fast._step_error(rounded, plain, decoding) == pytest.approx(0.04)
    with pytest.raises(VlaRosError, match="its actions are"):
        fast._step_error(wrong, plain, decoding)


@needs_gpu
def test_the_cuda_graph_follows_inputs_and_weights_and_release_frees_it(vectors):
    case = Case(vectors, "oft_l1")
    on_gpu, on_cpu = case.load(device="cuda", dtype="float32", fast_path="always"), case.load()
    on_gpu.warm_up()
    for instruction in INSTRUCTIONS:
        observation = case.observation(instruction)
        np.testing.assert_allclose(
            on_gpu.predict(observation), on_cpu.predict(observation), atol=2e-3
        )
        for policy in (on_gpu, on_cpu):
            halve_the_projector(policy)
        held = torch.cuda.memory_allocated()
        on_gpu.release()
        assert torch.cuda.memory_allocated() < held
        on_gpu.resume()
