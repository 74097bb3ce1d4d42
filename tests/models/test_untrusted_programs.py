"""Each way in which torch's loader lets a `.pt2` file run code. The code only makes a marker file.

A file is first given to torch alone, to show that the route is real.
"""

import contextlib
import io
import json
import pickle
import sys
import zipfile

import pytest
import torch
from torch import nn

from leafpool_search import load_game
from leafpool_server.models import ModelError
from leafpool_server.models.loading import read_network
from support.networks import write_program

GAME = load_game("connect_four")
PROGRAM = "models/model.json"
WEIGHTS = "data/weights/model_weights_config.json"
CONSTANTS = "data/constants/model_constants_config.json"
PLANES = torch.rand(3, 2, 6, 7, generator=torch.Generator().manual_seed(0))


class Net(nn.Module):
    def __init__(self, step=lambda _, out: out):
        super().__init__()
        self.step, self.linear, self.scale = step, nn.Linear(84, 8), torch.rand(8)
        self.eval()

    def forward(self, planes):
        out = self.step(self, self.linear(planes.flatten(1)) * self.scale)
        return out[:, :7], out[:, 7]


class Archive(dict):
    """The records of a file, with those of JSON parsed."""

    def __init__(self, file):
        with zipfile.ZipFile(io.BytesIO(file)) as archive:
            for name in archive.namelist():
                parse = json.loads if name.endswith(".json") else bytes
                self[name.partition("/")[2]] = parse(archive.read(name))
        self.module = self[PROGRAM]["graph_module"]
        self.graph = self.module["graph"]
        self.signature = self.module["module_call_graph"][0]["signature"]
        self.top_level = {}

    def rename(self, old, new):
        for name in (PROGRAM, WEIGHTS):
            text = json.dumps(self[name])
            self[name] = json.loads(text.replace(json.dumps(old), json.dumps(new)))

    def call(self, target, **arguments):
        inputs = [{"name": name, "arg": arg, "kind": 1} for name, arg in arguments.items()]
        node = {"target": target, "inputs": inputs, "outputs": [{"as_none": True}], "metadata": {}}
        self.graph["nodes"].insert(0, node)
        return node

    def save(self, path):
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in self.items():
                is_json = isinstance(content, dict)
                archive.writestr(f"net/{name}", json.dumps(content) if is_json else content)
            for name, content in self.top_level.items():
                archive.writestr(name, content)
        return path


class Marker:
    def __init__(self, path):
        self.path = path
        self.code = f"open({str(path)!r}, 'w').close()"

    def __reduce__(self):
        return exec, (self.code,)

    def saved(self):
        torch.save(self, file := io.BytesIO())
        return file.getvalue()


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    net = Net(torch.no_grad()(lambda _, out: out.tanh()))
    return net, write_program(net, GAME, tmp_path_factory.mktemp("net") / "net.pt2").read_bytes()


def pickled_weight(archive, marker):
    weight = archive[WEIGHTS]["config"]["linear.bias"]
    weight["use_pickle"] = True
    archive[f"data/weights/{weight['path_name']}"] = marker.saved()


def pickled_constant(archive, marker):
    constant = archive[CONSTANTS]["config"]["scale"]
    constant["use_pickle"] = True
    archive[f"data/constants/{constant['path_name']}"] = marker.saved()


def object_that_denies_being_pickled(archive, marker):
    archive[CONSTANTS]["config"]["scale"]["path_name"] = "opaque_obj_0"
    archive["data/constants/opaque_obj_0"] = pickle.dumps(marker).ljust(1024)


def older_weights(archive, marker):
    archive["data/weights/model.pt"] = marker.saved()


def oldest_format(archive, marker):
    archive.top_level = {
        "version": "8.0",
        "serialized_exported_program.json": json.dumps(archive[PROGRAM]),
        "serialized_state_dict.pt": b"",
        "serialized_constants.pt": marker.saved(),
        "serialized_example_inputs.pt": b"",
    }
    archive.clear()


def expression(archive, marker):
    archive.graph["tensor_values"]["planes"]["sizes"][0]["as_expr"]["expr_str"] = marker.code


def text_in_an_expression(archive, marker):
    size = archive.graph["tensor_values"]["planes"]["sizes"][0]["as_expr"]
    size["expr_str"] = f"Max(Integer(1), {marker.code!r})"


def chain_of_attributes(archive, marker):
    archive.call("torch.os.mkdir", path={"as_string": str(marker.path)})


def operator_that_maps_a_file(archive, marker):
    arguments = {"filename": {"as_string": str(marker.path)}, "shared": {"as_bool": True}}
    node = archive.call("torch.ops.aten.from_file.default", **arguments, size={"as_int": 1})
    node["outputs"] = [{"as_tensor": {"name": "mapped"}}]
    archive.graph["tensor_values"]["mapped"] = archive.graph["tensor_values"]["p_linear_bias"]


def operator_that_saves_a_file(archive, marker):
    filename = {"as_string": str(marker.path)}
    archive.call("torch.ops.aten.save.default", item={"as_int": 1}, filename=filename)


def function_as_an_argument(archive, marker):
    archive.call(
        "torch.ops.higher_order.wrap_with_set_grad_enabled",
        enabled={"as_bool": False},
        function={"as_operator": "torch.os.mkdir"},
        path={"as_string": str(marker.path)},
    )


def method_as_a_nested_graph(archive, marker):
    empty = {name: {} for name in ("tensor_values", "sym_int_values", "sym_bool_values")}
    graph = {"inputs": [], "outputs": [], "nodes": [], **empty}
    archive.call(
        "torch.ops.higher_order.wrap_with_set_grad_enabled",
        enabled={"as_bool": False},
        function={"as_graph": {"name": "to_folder", "graph": graph}},
        path={"as_string": str(marker.path)},
    )


def name_of_an_input(archive, marker):
    archive.rename("planes", f"planes={marker.code}")


def name_in_the_signature(archive, marker):
    archive.signature["forward_arg_names"] = [f"planes={marker.code}"]


def name_of_a_keyword(archive, marker):
    node = archive.call(
        "torch.ops.higher_order.wrap_with_set_grad_enabled", enabled={"as_bool": False}
    )
    node["inputs"].append({"name": f"a={marker.code}, b", "arg": {"as_int": 1}, "kind": 2})


def name_of_a_weight(archive, marker):
    code = f"exec(bytes({list(marker.code.encode())}))"  # A dot would split the name.
    archive.rename("linear.bias", f'linear.b" + str({code}) + "')


def _import_in_the_outputs(archive, marker, kind, context):
    module = marker.path.parent.name
    marker.path.with_name(f"{module}.py").write_text(marker.code)
    protocol, tree = json.loads(archive.signature["out_spec"])
    tree |= {"type": kind, "context": context(module)}
    archive.signature["out_spec"] = json.dumps([protocol, tree])


def module_of_a_default_factory(archive, marker):
    def context(module):
        return {"default_factory_module": module, "default_factory_name": "x", "dict_context": []}

    _import_in_the_outputs(archive, marker, "collections.defaultdict", context)


def module_of_an_enum(archive, marker):
    def context(module):
        return json.dumps([{"__enum__": True, "fqn": f"{module}:X", "name": "x"}])

    _import_in_the_outputs(archive, marker, "builtins.dict", context)


def sample_inputs(archive, marker):
    archive["data/sample_inputs/model.pt"] = marker.saved()


def second_program(archive, marker):
    archive["models/other.json"] = archive[PROGRAM]
    archive["data/sample_inputs/other.pt"] = b""
    archive["data/weights/other.pt"] = archive["data/constants/other.pt"] = marker.saved()


def guard(archive, marker):
    archive[PROGRAM]["guards_code"] = [f"{marker.code} is None"]


@pytest.fixture
def craft(exported, tmp_path, monkeypatch):
    """Returns a file that takes a route, and the marker that it would make."""
    monkeypatch.syspath_prepend(tmp_path)

    def craft(route):
        route(archive := Archive(exported[1]), marker := Marker(tmp_path / "marker"))
        path = archive.save(tmp_path / "net.pt2")
        with contextlib.suppress(Exception):
            torch.export.load(path).module()(PLANES)
        marker.path.rename(tmp_path / "made by torch")
        monkeypatch.delitem(sys.modules, tmp_path.name, raising=False)
        torch.utils._pytree.treespec_loads.cache_clear()
        return path, marker.path

    return craft


@pytest.mark.parametrize(
    ("route", "cause"),
    [
        (pickled_weight, "'linear.bias' is pickled"),
        (pickled_constant, "'scale' is pickled"),
        (object_that_denies_being_pickled, "the record 'opaque_obj_0'"),
        (older_weights, "its weights are pickled"),
        (oldest_format, "not a whole archive"),
        (expression, "the size .open"),
        (text_in_an_expression, "the size .Max"),
        (operator_that_maps_a_file, "the operator .*from_file"),
        (name_of_an_input, "the name .planes="),
        (name_of_a_keyword, "the name .a="),
        (name_of_a_weight, "the name .linear.b"),
        (module_of_a_default_factory, "structure of inputs or outputs"),
        (module_of_an_enum, "structure of inputs or outputs"),
    ],
)
def test_a_file_that_needs_to_run_code_is_refused(route, cause, craft, load):
    path, marker = craft(route)
    with pytest.raises(ModelError, match=cause):
        load(GAME, path)
    assert not marker.exists()


@pytest.mark.parametrize(
    ("route", "cause"),
    [
        (chain_of_attributes, "the operator 'torch.os.mkdir'"),
        (operator_that_saves_a_file, "the operator .*save"),
        (function_as_an_argument, "as_operator"),
        (method_as_a_nested_graph, "the name 'to_folder'"),
        (name_in_the_signature, "the name .planes="),
    ],
)
def test_a_route_that_this_torch_happens_to_stop_is_refused_too(
    route, cause, exported, tmp_path, load
):
    route(archive := Archive(exported[1]), Marker(tmp_path / "marker"))
    with pytest.raises(ModelError, match=cause):
        load(GAME, archive.save(tmp_path / "net.pt2"))


@pytest.mark.parametrize("route", [sample_inputs, second_program, guard])
def test_code_that_the_network_does_not_need_is_left_out(route, craft, exported):
    path, marker = craft(route)
    torch.testing.assert_close(read_network(path, GAME).to_torch()(PLANES), exported[0](PLANES))
    assert not marker.exists()


def test_a_library_is_never_loaded(exported, tmp_path, load):
    archive = Archive(exported[1])
    archive["data/aotinductor/model/model.so"] = b"Torch would fail to load this."
    assert read_network(archive.save(tmp_path / "both.pt2"), GAME).summary == "exported program"
    del archive[PROGRAM]
    with pytest.raises(ModelError, match="AOTInductor"):
        load(GAME, archive.save(tmp_path / "compiled.pt2"))


@pytest.mark.parametrize("name", ["linear.weight.numpy", "linear.__dict__", "linear._\uff3fx__"])
def test_the_name_of_a_weight_cannot_reach_an_attribute(name, exported, tmp_path, load):
    (archive := Archive(exported[1])).rename("linear.bias", name)
    with pytest.raises(ModelError, match="the name 'linear"):
        load(GAME, archive.save(tmp_path / "net.pt2"))


def test_a_half_copied_file_of_full_length_is_refused(exported, tmp_path, load):
    net, file = exported
    weight = net.linear.weight.detach().numpy().tobytes()
    (path := tmp_path / "net.pt2").write_bytes(file.replace(weight, bytes(len(weight))))
    with pytest.raises(ModelError, match=r"not a whole archive.*CRC"):
        load(GAME, path)


class Wide(nn.Module):
    """It has much that real networks have: odd names, attention, text options and sized shapes."""

    def __init__(self):
        super().__init__()
        self.heads = nn.ModuleDict({"head-1": nn.Linear(8, 8), "价值": nn.Linear(8, 8)})
        self.attention = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.conv = nn.Conv2d(2, 8, 3, padding="same", padding_mode="circular")
        self.register_buffer("mask", torch.arange(8) > 6, persistent=False)
        self.eval()

    def forward(self, metadata):
        rows = metadata.shape[0]
        squares = self.attention(self.conv(metadata).flatten(2).mT).reshape(rows * 42, 8)
        target = torch.einsum("bsc->bc", squares.view(rows, 42, 8)) / (rows + 0.5) ** 0.5
        with torch.autocast("cpu", enabled=False):
            out = nn.functional.gelu(self.heads["head-1"](target), approximate="tanh")
        out = torch.cond(out.sum() > 0, torch.sin, torch.cos, (self.heads["价值"](out),))
        out = torch.vmap(torch.sin)(out) + out[out > 0].sum() + torch.ones(rows // 2 + 1).sum()
        return out.masked_fill(self.mask & self.mask, -torch.inf)[:, :7], out[:, 7]


@pytest.mark.parametrize("decomposed", [False, True])
def test_an_ordinary_export_passes(decomposed, tmp_path):
    net, shapes = Wide(), [{0: torch.export.Dim.DYNAMIC}]
    program = torch.export.export(net, (torch.zeros(4, 2, 6, 7),), dynamic_shapes=shapes)
    program = program.run_decompositions() if decomposed else program
    torch.export.save(program, path := tmp_path / "net.pt2", extra_files={"notes": "any"})
    torch.testing.assert_close(read_network(path, GAME).to_torch()(PLANES), net(PLANES))
