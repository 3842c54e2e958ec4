"""The user's own code, and files that must be refused."""

import inspect
import io
import json
import math
import os
import shutil
import zipfile

import numpy as np
import pandas as pd
import patsy
import pytest
from scipy import special

import bayesglm as bg
from bayesglm.storage import archive, syntax
from tests.storage.saved_models import FIXTURES, fitted, rows


@pytest.fixture(params=["format 1", "present format"])
def path(request, tmp_path):
    if request.param == "format 1":
        shutil.copyfile(FIXTURES / "format-1/every-tag/zellner.bglm", tmp_path / "saved")
    else:
        fitted("zellner").save(tmp_path / "saved")
    return tmp_path / "saved"


def rewrite(path, name, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as old:
        members = {each: old.read(each) for each in old.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w", compression) as new:
        for each, content in members.items():
            new.writestr(each, content)


def cube(x):
    return x**3


class OwnLink(bg.links.Logit):
    pass


class OwnFamily(bg.families.Binomial):
    pass


class Lowest:
    def memorize_chunk(self, x):
        self.low = x.min()

    def memorize_finish(self):
        pass

    def transform(self, x):
        return x - self.low


def test_own_code_comes_through_functions(path):
    above = patsy.stateful_transform(Lowest)
    model = bg.glm("hit ~ cube(x) + special.erf(z) + above(t)", rows(), OwnFamily(OwnLink()))
    results = model.fit()
    results.save(path)
    with pytest.raises(bg.InputError, match="your own Lowest, OwnFamily, OwnLink, above, special"):
        bg.load(path, [cube])
    own = {"cube": cube, "special": special, "above": above}
    loaded = bg.load(path, own | {"OwnLink": OwnLink, "OwnFamily": OwnFamily})
    pd.testing.assert_series_equal(loaded.predict(rows(4, 1)), results.predict(rows(4, 1)))


def test_ordinary_code_needs_nothing(path):
    edges, coding = np.array([-1, 0, 1]), patsy.Treatment("b")  # noqa: F841
    text = "y ~ pd.cut(x, edges) + C(g, coding) + kind.str.upper() + z.map(lambda v: v * v)"
    results = bg.glm(text, rows()).fit()
    results.save(path)
    pd.testing.assert_series_equal(bg.load(path).predict(rows(9, 1)), results.predict(rows(9, 1)))


def test_code_that_could_not_be_loaded_is_not_saved(path):
    before = path.read_bytes()
    with pytest.raises(bg.FormulaError, match=r"uses \.pipe"):
        bg.glm("y ~ x.pipe(np.exp)", rows()).fit().save(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "code",
    ["print(1)", "Q('x').__class__", "np.load", "pd.io", "f'{1}'", "[print for print in ()]"],
)
def test_code_outside_the_lists_is_refused(code, path):
    rewrite(path, "results.json", lambda text: text.replace(b"Q('x')", code.encode()))
    with pytest.raises(bg.FormulaError, match="may not hold"):
        bg.load(path)


def test_no_allowed_attribute_leads_to_a_module():
    for module in np, pd, math, patsy:
        assert not [name for name in syntax.ATTRIBUTES if inspect.ismodule(vars(module).get(name))]


def test_a_range_cannot_fill_the_memory(path):
    huge = {"is": "range", "parts": [0, 10**12, 1]}
    changes = {"notes": {"is": "dict", "parts": [huge, huge]}}
    huge = {"range": huge["parts"]}
    changes["records"] = [{"dict": [huge, huge]}]
    rewrite(path, "results.json", lambda text: json.dumps(json.loads(text) | changes))
    with pytest.raises(bg.InputError, match="in place of values"):
        bg.load(path)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file(share, path):
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(bg.InputError, match="cut short"):
        bg.load(path)


def test_a_changed_byte(path):
    value = bg.load(path).model.table.data["x"].to_numpy()[5]
    path.write_bytes(path.read_bytes().replace(value.tobytes(), (-value).tobytes()))
    with pytest.raises(bg.InputError, match="damaged"):
        bg.load(path)


@pytest.mark.parametrize("member", ["results.json", "0.npy"])
def test_a_file_may_be_packed_again_but_not_edited(member, tmp_path):
    fitted("zellner").save(path := tmp_path / "saved")
    rewrite(path, member, bytes)
    assert bg.load(path).params.equals(fitted("zellner").params)
    edits = {
        "results.json": lambda text: text.replace(b'"passed":true', b'"passed":false'),
        "0.npy": lambda content: content[:-1] + bytes([content[-1] ^ 1]),
    }
    rewrite(path, member, edits[member])
    with pytest.raises(bg.InputError, match="edited after it was saved"):
        bg.load(path)


def test_a_newer_format_or_class(path):
    rewrite(path, "results.json", lambda text: text.replace(b"prior.zellner_g", b"prior.other"))
    with pytest.raises(bg.InputError, match=r"prior\.other.*Upgrade"):
        bg.load(path)
    rewrite(path, "results.json", lambda text: json.dumps(json.loads(text) | {"format": 99}))
    with pytest.raises(bg.InputError, match=r"format 99.*Upgrade"):
        bg.load(path)


def test_compressed_members_are_never_expanded(path):
    rewrite(path, "0.npy", lambda _: bytes(10**6), zipfile.ZIP_DEFLATED)
    with pytest.raises(bg.InputError, match="compressed"):
        bg.load(path)


@pytest.mark.parametrize(("dtype", "complaint"), [("<f8", "claims the shape"), ("|O", "type")])
def test_a_false_array_header(dtype, complaint, path):
    header = io.BytesIO()
    fields = {"descr": dtype, "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(header, fields)
    rewrite(path, "0.npy", lambda _: header.getvalue())
    with pytest.raises(bg.InputError, match=complaint):
        bg.load(path)


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_JSON_BYTES"])
def test_size_limits_hold_both_ways(limit, path, monkeypatch):
    monkeypatch.setattr(archive, limit, 1000)
    for use in bg.load, fitted("zellner").save:
        with pytest.raises(bg.InputError, match="the limit is 1,000"):
            use(path)


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(archive.os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        fitted("binary").save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="permissions and links as POSIX has them")
class TestTheFileThatIsReplaced:
    @pytest.mark.parametrize("mode", [0o600, 0o640, 0o664, 0o400])
    def test_it_keeps_its_mode_from_the_first_byte(self, mode, tmp_path, monkeypatch):
        (path := tmp_path / "saved").touch()
        path.chmod(mode)
        seen = []
        monkeypatch.setattr(archive.os, "fsync", lambda file: seen.append(os.fstat(file).st_mode))
        fitted("zellner").save(path)
        assert [each & 0o777 for each in (*seen, path.stat().st_mode)] == [mode, mode]

    def test_it_is_dated_now_and_keeps_its_owner(self, tmp_path):
        (path := tmp_path / "saved").touch()
        os.utime(path, (0, 0))
        if os.geteuid() == 0:
            os.chown(path, 1234, 5678)
        before = path.stat()
        fitted("zellner").save(path)
        assert (path.stat().st_uid, path.stat().st_gid) == (before.st_uid, before.st_gid)
        assert path.stat().st_mtime > 0

    def test_a_new_file_is_like_any_other(self, tmp_path):
        (tmp_path / "other").touch()
        fitted("zellner").save(tmp_path / "saved")
        assert (tmp_path / "saved").stat().st_mode == (tmp_path / "other").stat().st_mode

    @pytest.mark.parametrize("exists", [False, True])
    def test_a_link_is_followed(self, exists, tmp_path):
        (link := tmp_path / "latest").symlink_to("saved")
        if exists:
            (tmp_path / "saved").touch(0o600)
        fitted("zellner").save(link)
        assert link.is_symlink()
        assert bg.load(tmp_path / "saved").params.equals(fitted("zellner").params)
        assert not exists or link.stat().st_mode & 0o777 == 0o600

    def test_what_is_no_file_is_left_alone(self, tmp_path):
        os.mkfifo(tmp_path / "pipe")
        (tmp_path / "loop").symlink_to("loop")
        for name in "pipe", "loop", ".":
            with pytest.raises(bg.InputError, match="name a file"):
                fitted("zellner").save(tmp_path / name)
        assert (tmp_path / "pipe").is_fifo()


def test_what_would_not_load_is_not_saved(tmp_path):
    class Code(int):
        pass

    labels = pd.Index(map(Code, range(len(rows()))), dtype=object)
    with pytest.raises(bg.InputError, match="would not load"):
        bg.glm("y ~ x", rows().set_axis(labels)).fit().save(tmp_path / "saved")
    assert not list(tmp_path.iterdir())
