import pytest

from synthgen.shards.card import keep_edits

COMMAND = "synthgen", "inshape", "--size", 32, "--out", "d"


@pytest.mark.parametrize(
    ("edited", "new", "merged"),
    [
        ("abc", "aXc", "aXc"),
        ("1ab2c3", "aXc", "1aX2c3"),
        ("a1bc", "aXc", "a1Xc"),
        ("a1c", "aXc", "a1c"),
        ("ac", "XbcY", "XcY"),
        ("12", "aXbcY", "12"),
    ],
)
def test_both_sides_changes_are_kept_and_the_users_win(edited, new, merged):
    def lines(text):
        return [letter.encode() for letter in text]

    assert keep_edits(lines("abc"), lines(edited), lines(new)) == lines(merged)


def test_what_a_user_writes_in_the_card_outlasts_extending_and_overwriting(cli, tmp_path):
    cli(*COMMAND, "--n", 1)
    card = tmp_path / "d" / "README.md"
    text = card.read_text().replace("tags:", "license: mit\ntags:").replace("## Limits\n", "## Limits\n\nNo cafés.\n")
    card.write_text(text, encoding="cp1252", newline="\r\n")
    for options, row in (("--n 2", "| train | 2 |"), ("--n 3 --split val --overwrite", "| val | 3 |")):
        cli(*COMMAND, *options.split())
        text = card.read_text(encoding="cp1252")
        assert "license: mit\n" in text and "No cafés." in text and row in text and "| train | 1 |" not in text


def test_a_recipe_that_the_user_edited_in_the_folder_is_used_and_left_alone(cli, tmp_path):
    cli(*COMMAND, "--n", 1)
    recipe = tmp_path / "d" / "recipe.toml"
    recipe.write_text(edited := "# mine\n" + recipe.read_text().replace("jpeg_quality = 90", "jpeg_quality = 50"))
    cli(*COMMAND, "--n", 1, "--recipe", recipe, "--overwrite")
    assert recipe.read_text() == edited and '"jpeg_quality": 50' in (tmp_path / "d" / "manifest.json").read_text()
