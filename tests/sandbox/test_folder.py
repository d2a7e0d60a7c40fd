import pytest

from gpuweave.sandbox.folder import Folder
from gpuweave.shared.errors import GpuweaveError


def test_a_folder_in_use_is_refused(tmp_path):
    folder = Folder(tmp_path)
    with folder.take_over(), pytest.raises(GpuweaveError, match="already running"):
        folder.take_over().__enter__()


@pytest.mark.parametrize("name", ["kubeconfig", "env", "logs", "nats", "run", "state"])
def test_a_strangers_file_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(GpuweaveError, match=f"{name} is in the way"), Folder(tmp_path).take_over():
        pass
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_shared_folder_keeps_its_permissions(tmp_path):
    (tmp_path / "notes").touch()
    tmp_path.chmod(0o755)
    with pytest.raises(GpuweaveError, match="not private"), Folder(tmp_path).take_over():
        pass
    assert tmp_path.stat().st_mode & 0o777 == 0o755


def test_a_file_is_not_a_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(GpuweaveError, match="cannot set up"), Folder(tmp_path / "file").take_over():
        pass


def test_taking_over_clears_only_the_sandboxs_own_files(tmp_path):
    folder = Folder(tmp_path)
    own = [folder.kubeconfig, folder.nats / "store", folder.state / "etcd"]
    others = [tmp_path / "fleet.csv", folder.log("notes")]
    with folder.take_over():
        for path in own + others:
            path.touch()
    with folder.take_over():
        assert [path for path in own + others if path.exists()] == others
