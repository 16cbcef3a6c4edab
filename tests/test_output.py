import pytest

from broker_module.errors import InputError
from broker_module.output import replacing, spreadsheet_text


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")

    def fail_midway():
        with replacing(path) as partial:
            partial.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_midway()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_an_input_is_not_overwritten_under_another_name(tmp_path):
    source, link = tmp_path / "in.csv", tmp_path / "link.csv"
    source.write_text("input")
    link.symlink_to(source)
    with pytest.raises(InputError, match="is an input"), replacing(link, [source]):
        pass


def test_a_missing_folder_is_named_as_the_user_typed_it(tmp_path):
    with pytest.raises(InputError, match=r"no/out\.csv"), replacing(tmp_path / "no" / "out.csv"):
        pass


def test_formulas_stay_text():
    assert [spreadsheet_text(text) for text in ("=1+1", "ZTF21")] == ["'=1+1", "ZTF21"]
