import ipaddress
import json
import os
import shutil
import signal
from types import SimpleNamespace

import psutil
import pytest

import tokenloom
from tokenloom_batch import Reading, RowMapper, local_ray, ray_job, run_job, run_task
from tokenloom_batch.inputs import Inputs
from tokenloom_batch.options import InputOptions, RayOptions
from tokenloom_batch.ray_job import _chunks, _pool

ray = pytest.importorskip("ray")
pandas, pyarrow = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")

OPTIONS = {"n_threads": 1, "max_tokens": 6, "grammar": {"type": "integer", "minimum": 1, "maximum": 999}}


def test_every_row_comes_out_once_when_one_of_two_actors_is_killed(desk, coins):
    (desk.folder / "signal").write_text(str(int(signal.SIGKILL)))
    done = desk.command(
        *coins, "-o", "out.jsonl", "--ray", "--actors", 2, env={**os.environ, "ANSWERERS": "2"}
    )
    assert done.returncode == 0, done.stderr
    pids = (desk.folder / "pids").read_text().split()
    assert "sent" in desk.names()
    assert len(set(pids[:50])) == 2
    assert len(pids) > 100
    assert [record["id"] for record in desk.read()] == list(range(100))
    assert desk.command(*coins, "-o", "here.jsonl").returncode == 0
    assert desk.read() == desk.read("here.jsonl")


def test_a_row_that_kills_each_actor_stops_the_job(desk, rows, tiny_model, monkeypatch):
    tries = desk.folder / "tries"

    def die(rows):
        for _ in rows:
            with tries.open("a") as file:
                file.write("x")
            yield os._exit(1)

    task = SimpleNamespace(reading=Reading(), settings=lambda _: {}, files=lambda _: [], start=lambda _: die)
    monkeypatch.setattr(ray_job, "_RETRIES", 1)
    desk.write(rows[:1])
    with pytest.raises(tokenloom.Error, match="Ray stopped the job"):
        run_task(task, desk.input, desk.output, tiny_model("llama"), ray=True, actors=1, n_threads=1)
    assert (tries.read_text(), desk.output.exists()) == ("xx", False)


def test_documents_travel_to_the_actors_in_small_chunks(desk):
    (desk.folder / "d").mkdir()
    for name in "abc":
        (desk.folder / "d" / f"{name}.html").write_text(f"<p>{name}<!--{' ' * 200_000}-->")
    inputs = Inputs([str(desk.folder / "d")], desk.input, InputOptions(), Reading())
    chunks = list(_chunks(inputs.lines(), 8))
    shutil.rmtree(desk.folder / "d")
    assert [[line.document.read().text for line in chunk] for chunk in chunks] == [["a", "b"], ["c"]]


def addresses_in_use(processes):
    for process in processes:
        try:
            sockets = process.net_connections()
        except psutil.NoSuchProcess:
            continue
        for end in [end for socket in sockets for end in (socket.laddr, socket.raddr) if end]:
            yield ipaddress.ip_address(end.ip.removeprefix("::ffff:"))


def split_model_as_in_a_cache(folder):
    """The parts are links to files of other names, as in Hugging Face's cache."""
    from tiny_models import write_tiny_model

    write_tiny_model(folder / "m.gguf", "llama", split_max_tensors=12)
    parts = sorted(folder.glob("m-*-of-*.gguf"))
    assert len(parts) > 1
    for index, part in enumerate(parts):
        part.symlink_to(part.rename(folder / f"blob{index}"))
    return parts[0]


def test_a_local_ray_stays_on_loopback_and_serves_map_batches_and_its_address(desk, rows):
    model, environment = split_model_as_in_a_cache(desk.folder), dict(os.environ)
    desk.write(rows[:20])
    run_job(desk.input, desk.output, model, **OPTIONS)
    expected = desk.read()
    desk.partial.parent.mkdir()
    desk.partial.write_text("".join(desk.output.read_text().splitlines(keepends=True)[:5]))
    desk.output.unlink()

    with local_ray(num_cpus=1) as address:
        flags = ["-m", model, "-n", 6, "-j", json.dumps(OPTIONS["grammar"]), "--ray", address]
        resumed = desk.command("in.jsonl", "-o", "out.jsonl", *flags)
        assert "5 from an earlier run" in resumed.stderr
        # The cluster has room for only one of these actors.
        run_job(desk.input, desk.folder / "crowded.jsonl", model, ray=True, actors=3, **OPTIONS)
        assert desk.read("crowded.jsonl") == expected
        with pytest.raises(tokenloom.Error, match=r"^line 1, column"):
            run_job(desk.input, desk.folder / "bad.jsonl", model, ray=True, grammar="root ::= (")
        mapped = ray.data.from_items(rows[:20], override_num_blocks=2).map_batches(
            RowMapper,
            fn_constructor_args=[model],
            fn_constructor_kwargs=OPTIONS,
            compute=ray.data.ActorPoolStrategy(size=1),
        )
        values = {row["id"]: json.loads(row["generated_value"]) for row in mapped.take_all()}
        children = psutil.Process().children(recursive=True)
        assert {address.is_loopback for address in addresses_in_use(children)} == {True}
        assert not [path for path in ray_logs() if path.startswith(("dashboard.", "monitor."))]

    assert desk.read() == expected
    assert values == {record["id"]: record["value"] for record in expected}
    assert {name: os.environ.get(name) for name in environment} == environment
    assert "RAY_AUTH_TOKEN" in environment or "RAY_AUTH_TOKEN" not in os.environ


def ray_logs():
    names = os.listdir(ray._private.worker._global_node.get_logs_dir_path())  # noqa: PTH208
    assert "raylet.out" in names
    return names


def test_the_mapper_gives_a_files_results_for_each_kind_of_batch(desk, tiny_model):
    model = tiny_model("llama")
    rows = [
        {"prompt": "a", "text": "mine", "top_k": 3},
        {"messages": [{"role": "user", "content": "b"}], "json_schema": '{"const": "x"}'},
        {"text": "no prompt"},
    ]
    desk.write(rows)
    run_job(desk.input, desk.output, model, **OPTIONS)
    expected = [(record.get("seed"), record.get("text"), record.get("error")) for record in desk.read()]

    mapper = RowMapper(model, **OPTIONS)
    table = pyarrow.Table.from_struct_array(pyarrow.array(rows))
    arrays = {name: table[name].to_numpy() for name in table.column_names}
    for columns in (mapper(table).to_pydict(), mapper(arrays), mapper(table.to_pandas())):
        records = list(map(json.loads, columns["generated_record"]))
        assert [
            (record.get("seed"), record.get("text"), record.get("error")) for record in records
        ] == expected
        assert (columns["text"][0], columns["generated_value"][1]) == ("mine", '"x"')
    with pytest.raises(tokenloom.OptionError, match="another prefix"):
        mapper(mapper(table))


@pytest.mark.parametrize(
    ("options", "threads", "pool"),
    [({}, None, (3, 8)), ({"actors": 6}, None, (6, 4)), ({}, 4, (8, 4)), ({"actor_gpus": 0.5}, None, (4, 4))],
)
def test_actors_share_the_nodes_that_can_hold_one(options, threads, pool):
    nodes = [{}, {"CPU": 8}, {"CPU": 8}, {"CPU": 16, "GPU": 2}]
    assert _pool(nodes, RayOptions(**options), threads) == pool
    with pytest.raises(tokenloom.OptionError, match="no node of Ray has 32 CPUs"):
        _pool(nodes, RayOptions(**options), 32)
